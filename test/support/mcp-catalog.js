import { once } from 'node:events'
import { z } from 'zod'

const text = (value) => ({ content: [{ type: 'text', text: value }] })

export const RESOURCES = [
  'file:///public/readme',
  'file:///publicity/plan',
  'file:///secret/costs',
  'file:///secret/keys',
]
export const TEMPLATES = ['file:///public/items/{item}', 'file:///secret/items/{item}', 'file:///public{item}']

/**
 * Fills an official server of either major version. It offers more than the policy lists.
 * `state.ran` records all that it runs, and `slow-count` waits for `state.finishCount()`.
 */
export function fillCatalog(server, { ResourceTemplate, completable, requestOf, confirm }, state) {
  const tool = (name, shape, run) =>
    server.registerTool(name, { inputSchema: z.object(shape) }, async (input, context) => {
      state.ran.push(name)
      return run(input, context)
    })
  tool('read-stock', { item: z.string() }, ({ item }) => text(`12 of ${item}`))
  tool('write-stock', { item: z.string(), count: z.number() }, ({ item, count }) => text(`${count} of ${item}`))
  tool('drop-tables', {}, () => text('dropped'))
  tool('write-off', {}, async (_input, context) => {
    const requestedSchema = { type: 'object', properties: { why: { type: 'string' } } }
    return confirm(server, context, { message: 'Why?', requestedSchema }, ({ why }) => text(`written off: ${why}`))
  })
  tool('slow-count', {}, async (_input, context) => {
    const { signal, _meta, notify } = requestOf(context)
    const finished = new Promise((resolve) => Object.assign(state, { finishCount: resolve }))
    const cancelled = once(signal, 'abort').then(() => state.ran.push('cancelled'))
    const progressToken = _meta?.progressToken
    if (progressToken !== undefined) {
      await notify({ method: 'notifications/progress', params: { progressToken, progress: 1 } })
    }
    await Promise.race([finished, cancelled])
    return text('counted')
  })

  for (const name of ['summary', 'översikt', 'reorder', 'debug']) {
    server.registerPrompt(name, { argsSchema: { item: completable(z.string(), () => ['kettle']) } }, ({ item }) => {
      state.ran.push(name)
      return { messages: [{ role: 'user', content: { type: 'text', text: `${name} of ${item}` } }] }
    })
  }

  const read = ({ href }) => {
    state.ran.push(href)
    return { contents: [{ uri: href, text: `text of ${href}` }] }
  }
  for (const uri of RESOURCES) server.registerResource(uri, uri, {}, read)
  for (const template of TEMPLATES) {
    const callbacks = { list: undefined, complete: { item: () => ['kettle'] } }
    server.registerResource(template, new ResourceTemplate(template, callbacks), {}, read)
  }
  return server
}
