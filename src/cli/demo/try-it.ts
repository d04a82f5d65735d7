// Commands to paste into another terminal while the demo serves.
import { OAUTH_CLIENTS, TRUST_DOMAIN } from './agents.js'
import type { Deployment } from './deployment.js'
import { paint, shellWord, wrap } from './terminal.js'

const CALLER = 'retail/storefront'

export function tryIt({ gatewayUrl, tokens, files }: Deployment): string {
  const client = OAUTH_CLIENTS[CALLER]
  if (!client) throw new Error(`${CALLER} is not an OAuth client of the demo`)
  const curl = `curl -sS -w '\\n' --cacert "$CERTS/${TRUST_DOMAIN}.pem"`

  const order = (amount: number, flags = ''): string[] => {
    const message = { messageId: `order-${amount}`, role: 'ROLE_USER', parts: [{ data: { item: 'kettle', amount } }] }
    return [
      `storefront ${flags}${gatewayUrl}/agents/retail/orders/ -H 'Hopward-Skill: place-order' \\`,
      `  -d '{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":`,
      `      ${JSON.stringify(message)}}}'`,
    ]
  }

  const sections: Record<string, string[]> = {
    'Get a token, and a curl that calls as the storefront:': [
      `CERTS=${shellWord(files.certs)}`,
      `TOKEN=$(curl -sS -u ${client.id}:${tokens.secretOf(client)} -d grant_type=client_credentials \\`,
      `  ${tokens.tokenUrl} | cut -d'"' -f4)`,
      'storefront() {',
      `  ${curl} -H "Authorization: Bearer $TOKEN" \\`,
      `    --cert "$CERTS/${CALLER}.pem" --key "$CERTS/${CALLER}.key" \\`,
      `    -H 'A2A-Version: 1.0' -H 'Content-Type: application/json' "$@"`,
      '}',
    ],
    'Place an order:': order(40),
    'Place one that is too large, and read the Hopward-Reason header:': order(25_000, '-i '),
    'Read a public card, which needs no credentials:': [
      `${curl} -H 'A2A-Version: 1.0' \\`,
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
