// Commands to paste into another terminal while the demo serves.
import { OAUTH_CLIENTS, TRUST_DOMAIN } from './agents.js'
import type { Deployment } from './deployment.js'
import { paint, shellWord, wrap } from './terminal.js'

const CURL = `curl -sS -w '\\n' --cacert "$CERTS/${TRUST_DOMAIN}.pem"`

export function tryIt({ gatewayUrl, tokens, files }: Deployment): string {
  /** Defines a shell function with a token of its own. */
  function define(command: string, caller: string): string[] {
    const client = OAUTH_CLIENTS[caller]
    if (!client) throw new Error(`${caller} is not an OAuth client of the demo`)
    const token = `${command.toUpperCase()}_TOKEN`
    return [
      `${token}=$(curl -sS -u ${client.id}:${tokens.secretOf(client)} -d grant_type=client_credentials \\`,
      `  ${tokens.tokenUrl} | cut -d'"' -f4)`,
      `${command}() {`,
      `  ${CURL} -H "Authorization: Bearer $${token}" \\`,
      `    --cert "$CERTS/${caller}.pem" --key "$CERTS/${caller}.key" \\`,
      `    -H 'A2A-Version: 1.0' -H 'Content-Type: application/json' "$@"`,
      '}',
    ]
  }

  function send(command: string, agent: string, skill: string, amount?: number): string[] {
    const messageId = amount ? `${skill}-${amount}` : skill
    const message = { messageId, role: 'ROLE_USER', parts: [{ data: { item: 'kettle', amount } }] }
    return [
      `${command} ${gatewayUrl}/agents/${agent}/ -H 'Hopward-Skill: ${skill}' \\`,
      `  -d '{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":`,
      `      ${JSON.stringify(message)}}}'`,
    ]
  }

  const sections: Record<string, string[]> = {
    'Get tokens, and commands that call as the storefront and as the partner, acme/buyer:': [
      `CERTS=${shellWord(files.certs)}`,
      ...define('storefront', 'retail/storefront'),
      ...define('partner', 'acme/buyer'),
    ],
    'Place an order:': send('storefront', 'retail/orders', 'place-order', 40),
    'Place one that is too large, and read the Hopward-Reason header:': send(
      'storefront -i',
      'retail/orders',
      'place-order',
      25_000,
    ),
    'Check the stock as the partner:': send('partner', 'retail/inventory', 'check-stock'),
    'Try to reserve some as the partner, which no rule allows:': send('partner -i', 'retail/inventory', 'reserve'),
    'Read a public card, which needs no credentials:': [
      `${CURL} -H 'A2A-Version: 1.0' \\`,
      `  ${gatewayUrl}/agents/retail/inventory/.well-known/agent-card.json`,
    ],
  }

  return [
    `\n${paint('bold', 'Try it yourself')}, in another terminal`,
    ...Object.entries(sections).map(([caption, lines]) => `\n${caption}\n\n${lines.map(indented).join('\n')}`),
    `\n${wrap(`Then edit the policy in ${files.policies}, say by uncommenting the deny rule, and order again.`)}`,
  ].join('\n')
}

const indented = (line: string): string => `    ${line}`
