/** The card that a test agent serves about itself. */
export function agentCard({ name, url, skills, ...fields }) {
  return {
    name,
    description: `The ${name} agent`,
    version: '1.2.3',
    supportedInterfaces: [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
    capabilities: { streaming: true, pushNotifications: true },
    defaultInputModes: ['text/plain', 'application/json'],
    defaultOutputModes: ['text/plain'],
    skills: skills.map((id) => ({ id, name: id, description: `Does ${id}`, tags: ['test'] })),
    ...fields,
  }
}
