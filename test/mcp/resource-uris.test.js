import { expect, test } from 'vitest'
import { BOOKS, STATELESS, useMcpWorld } from '../support/mcp-world.js'

const world = useMcpWorld(STATELESS)
const books = () => world.agents[BOOKS]
const client = () => world.raw('retail/kiosk', { target: BOOKS })
const read = (uri) => client().post('resources/read', { uri }, { 'mcp-name': undefined })
const answerNext = (result) =>
  books().answerNext((response, { id }) =>
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify({ jsonrpc: '2.0', id, result })),
  )

const ENTRIES = {
  books: { under: 'shelf://town/books' },
  branches: { under: 'code://branch/' },
  mine: { uri: 'shelves/mine' },
  shared: { under: 'shelves/shared' },
  repos: { under: 'repo://' },
  notes: { under: 'note:' },
  site: { uri: 'https://docs.test/' },
  language: { under: 'file:///src/C' },
  windows: { under: 'file://C:\\docs\\' },
}

test('the policy takes URIs as servers list them', async () => {
  await world.changePolicy((policy) => {
    policy.mcpServers[BOOKS].resources = ENTRIES
    policy.allow.library = { from: 'retail/kiosk', to: BOOKS, crossTenant: true }
  })
  const shown = [
    'shelf://town/books{?title}',
    'repo://{owner}/{name}/contents{/path*}',
    'code://branch/{name}',
    'note://{id}',
    'shelf://town/books{/id}{?title}{&year}',
  ]
  const hidden = [
    'shelf://town/books{?title}-rare',
    'shelf://town/books{/id}{suffix}',
    'shelf://town/books{suffix}',
    'shelf://town/{kind}',
    'shelves/{name}',
    'shelf://town/books/{id}/../../vault',
  ]
  answerNext({ resourceTemplates: [...hidden, ...shown].map((uriTemplate) => ({ uriTemplate })) })
  const { message } = await client().post('resources/templates/list')
  expect(message.result.resourceTemplates.map(({ uriTemplate }) => uriTemplate)).toEqual(shown)
})

test.each([
  'shelf://town/books?title=Emma',
  'shelf://town/books?title=Either%2FOr',
  'shelf://town/books#index',
  'shelf://town/books/by?site=https://docs.test/',
  'code://branch/fix%2Flogin',
  'code://branch/100%25 done',
  'code://branch/main...next',
  'code://branch/u:7',
  'shelves/mine',
  'shelves/shared/Böll',
  'repo://Acme/Site/contents/read me.md',
  'note://7',
  'https://docs.test',
  'file://C:\\docs\\2026\\plan.txt',
])('%s is listed, and reaches the server as it is written', async (uri) => {
  answerNext({ resources: [{ uri }] })
  expect((await client().post('resources/list')).message.result.resources).toEqual([{ uri }])
  answerNext({ contents: [] })
  expect((await read(uri)).message.result).toEqual({ contents: [] })
  expect(books().last('resources/read').body.params.uri).toBe(uri)
})

test.each([
  'shelf://town/books-rare',
  'shelf://town/books?/../../vault',
  'shelf://town/books?title=..%2Fvault',
  'shelf://town/vault/../books',
  'code://branch/..%2Fsecrets',
  'code://branch/a%252F..%252F..%252Fsecrets',
  'code://branch/%2Fetc%2Fpasswd',
  'code://branch/.\t./secrets',
  'code://branch/.. ',
  'code://branch/%0b../secrets',
  'code://branch/%uff0e%uff0e/secrets',
  'code://branch/%20../secrets',
  'code://branch/%u002e%u002e/secrets',
  'file:///src/C/D:secrets',
  'code://branch/．．/secrets',
  'code://branch/%c0%ae%c0%ae/secrets',
  'code://branch/C:%5Csecrets',
  'shelves/mine/more',
  'shelves/shared/../theirs',
  'shelves/shared//etc',
  'file:///src/C#/secrets',
  'file://localhost/src/C/a',
  'file://C:\\docs\\..\\secrets',
])('%j is outside every entry', async (uri) => {
  await world.expectRefusal('not_allowed', () => read(uri))
})

test('the audit record names a URI that has no entry, without its password or query', async () => {
  const { record } = await world.expectRefusal('not_allowed', () =>
    read('db://me:secret/#'.concat('x'.repeat(220), '@host/made/now?key=secret')),
  )
  expect(record.detail).toContain('@host/made/now')
  expect(JSON.stringify(record)).not.toContain('secret')
})
