import { execFile } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { promisify } from 'node:util'
import { decodeJwt } from 'jose'
import { expect, test } from 'vitest'
import { issue } from '../../dist/cli/pki/authority.js'
import { walk } from '../support/chains.js'
import { service, spiffeId } from '../support/company.js'
import { useWorld } from '../support/world.js'

const world = useWorld({
  policy({ agents }) {
    agents['retail/purchasing'] = service('retail/purchasing', { restock: {} })
    agents['retail/inventory'].skills.reserve.mayCall = ['retail/purchasing/restock']
  },
})

test("the manual's Python example carries the chain onward", async () => {
  const { cert, key } = issue(world.authority, { uris: [spiffeId('retail/inventory')] })
  world.write('certs/corp.example.pem', world.authority.cert)
  world.write('certs/retail/inventory.pem', cert)
  world.write('certs/retail/inventory.key', key)
  const { headers } = await walk(world, ['retail/storefront', 'retail/inventory/reserve'])
  const [, example] = /```python\n(.*?)```/s.exec(
    readFileSync(new URL('../../docs/delegation.md', import.meta.url), 'utf8'),
  )
  const program = `${example.replace('https://127.0.0.1:8443', world.url)}
import asyncio
from a2a import types
from a2a.server.agent_execution import RequestContext
from a2a.server.routes.common import DefaultServerCallContextBuilder
from starlette.requests import Request

received = Request({"type": "http", "headers": [(b"hopward-chain", b"${headers['hopward-chain']}")]})
message = types.Message(message_id="1", role="ROLE_USER", parts=[{"text": "hello"}], metadata={"skillId": "restock"})
context = RequestContext(call_context=DefaultServerCallContextBuilder().build(received))
asyncio.run(restock(context, types.SendMessageRequest(message=message)))`
  await promisify(execFile)(process.env.PYTHON_A2A_1, ['-c', program], { cwd: world.dir })

  const identity = decodeJwt(world.received('retail/purchasing').headers['hopward-identity'])
  expect(identity.chain).toEqual(['retail/storefront', 'retail/inventory'])
})
