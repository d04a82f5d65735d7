import { fileURLToPath } from 'node:url'
import { freePort, LOAD_CORE, PROXY_CORE, startPinned } from './programs.js'
import { AUDIENCE, ISSUER, pathOf, publicKeyFile, write } from './site.js'

async function startNginx(name, core, http) {
  const port = await freePort()
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind) => `${kind}_temp_path ${pathOf(`${name}-${kind}`)};`,
  )
  const config = `daemon off; master_process off; pid ${pathOf(`${name}.pid`)};
events { worker_connections 4096; }
http { access_log off; keepalive_requests 100000000; keepalive_timeout 1h; ${temporary.join(' ')} ${http(port)} }`
  return startPinned(core, port, 'nginx', ['-e', 'stderr', '-c', write(`${name}.conf`, config)])
}

/**
 * Answers each send with a new task in a new context, and a call with `X-Bench-Task` with that task. If that
 * header is `unfinished`, the task is still working, and shows its ticket.
 */
export function startAgent() {
  const task = (id) => ({
    id,
    contextId: id,
    status: { state: 'TASK_STATE_COMPLETED', timestamp: '2030-01-01T00:00:00Z' },
    artifacts: [{ artifactId: 'answer', parts: [{ text: 'Twelve kettles are in stock. '.repeat(12) }] }],
  })
  const reply = (result) => `return 200 '${JSON.stringify({ jsonrpc: '2.0', id: 1, result })}';`
  const unfinished = {
    ...task('$request_id'),
    status: { state: 'TASK_STATE_WORKING' },
    metadata: { ticket: '$http_hopward_chain' },
  }
  const card = { name: 'Inventory', supportedInterfaces: [{ protocolBinding: 'JSONRPC', protocolVersion: '1.0' }] }
  return startNginx(
    'agent',
    LOAD_CORE,
    (port) => `server {
      listen 127.0.0.1:${port}; default_type application/json;
      location /.well-known/ { return 200 '${JSON.stringify(card)}'; }
      location / {
        if ($http_mcp_name) { ${reply({ content: [{ type: 'text', text: 'Twelve kettles are in stock. '.repeat(12) }] })} }
        if ($http_x_bench_task = unfinished) { ${reply({ task: unfinished })} }
        if ($http_x_bench_task) { ${reply(task('$http_x_bench_task'))} } ${reply({ task: task('$request_id') })}
      }
    }`,
  )
}

export const startPlainNginx = (agentPort) =>
  startNginx(
    'plain',
    PROXY_CORE,
    (port) => `upstream agent { server 127.0.0.1:${agentPort}; keepalive 128; keepalive_requests 100000000; }
    server { listen 127.0.0.1:${port}; location / { proxy_pass http://agent; proxy_http_version 1.1; proxy_set_header Connection ""; } }`,
  )

export async function startPassthrough(agentPort) {
  const port = await freePort()
  const program = fileURLToPath(new URL('passthrough.js', import.meta.url))
  return startPinned(PROXY_CORE, port, process.execPath, [program, port, agentPort])
}

/** Checks the token's signature, issuer, audience, expiry and scope, and the method. It keeps no log and no state. */
export async function startHaproxy(agentPort) {
  const port = await freePort()
  const claim = (name, type = '') => `var(txn.token),jwt_payload_query('$.${name}'${type})`
  const checks = [
    [401, "var(txn.token),jwt_header_query('$.alg') -m str RS256"],
    [401, `var(txn.token),jwt_verify("RS256","${publicKeyFile}") -m int 1`],
    [401, `${claim('iss')} -m str ${ISSUER}`],
    [401, `${claim('aud')} -m str ${AUDIENCE}`],
    [401, `${claim('exp', ",'int'")},sub(txn.now) -m int gt 0`],
    [403, `${claim('scope')} -m reg (^|\\ )read(\\ |$)`],
    [403, "req.body,json_query('$.method') -m str SendMessage GetTask"],
  ]
  const config = `global
  nbthread 1
  maxconn 1000
defaults
  mode http
  timeout connect 5s
  timeout client 1h
  timeout server 1h
listen gateway
  bind 127.0.0.1:${port}
  option http-buffer-request
  http-request set-var(txn.token) http_auth_bearer
  http-request set-var(txn.now) date()
${checks.map(([status, test]) => `  http-request deny deny_status ${status} unless { ${test} }`).join('\n')}
  http-request set-header x-caller %[${claim('sub')}]
  http-request del-header authorization
  http-reuse always
  server agent 127.0.0.1:${agentPort}
`
  return startPinned(PROXY_CORE, port, 'haproxy', ['-db', '-f', write('haproxy.cfg', config)])
}
