import { describe, expect, test } from 'vitest'
import { bindings } from '../support/bindings/index.js'
import { collect, message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

const allowed = 'https://hooks.retail.test/a2a/orders?attempt=1'

describe.each(bindings)('webhooks over $name', (binding) => {
  const world = useWorld({
    binding,
    agents: { 'retail/helpdesk': { card: { capabilities: { streaming: false, pushNotifications: false } } } },
    policy: ({ agents }) => agents['retail/storefront'].webhooks.push('https://events.retail.test/in'),
  })
  const inventory = (name) => world.client(name, 'retail/inventory')
  const waiting = () => message('check-stock', { text: 'need input' })
  const inline = (url, fields) => ({ taskPushNotificationConfig: { url, ...fields } })

  test('the owner creates, reads, lists and deletes an allowed webhook', async () => {
    const client = inventory('retail/storefront')
    const { id } = await client.send(waiting())
    const hook = { id: 'hook', url: allowed, token: 'for-the-receiver' }

    expect(await client.createWebhook(id, hook)).toMatchObject({ ...hook, taskId: id })
    expect(await client.getWebhook(id, 'hook')).toMatchObject(hook)
    if (!binding.features.includes('listWebhooks')) return
    expect(await client.listWebhooks(id)).toMatchObject([hook])
    await client.deleteWebhook(id, 'hook')
    expect(await client.listWebhooks(id)).toEqual([])
  })

  test.each([allowed, 'https://events.retail.test/in', 'https://events.retail.test/in/deeper'])(
    'the allowed webhook %s may come inline in a send',
    async (url) => {
      const client = inventory('retail/storefront')
      const { id } = await client.send(waiting(), inline(url, { id: 'hook' }))
      if (!binding.features.includes('readsInlineWebhook')) return
      expect(await client.getWebhook(id, 'hook')).toMatchObject({ url })
    },
  )

  test.each([
    ['another host', 'https://elsewhere.test/a2a/'],
    ['a longer host', 'https://hooks.retail.test.elsewhere.test/a2a/'],
    ['a subdomain', 'https://x.hooks.retail.test/a2a/'],
    ['the host as a user name', 'https://hooks.retail.test@elsewhere.test/a2a/'],
    ['another port', 'https://hooks.retail.test:8443/a2a/'],
    ['plain HTTP', 'http://hooks.retail.test/a2a/'],
    ['another path', 'https://hooks.retail.test/admin'],
    ['a longer segment', 'https://events.retail.test/internal'],
    ['a dot segment', 'https://hooks.retail.test/a2a/../admin'],
    ['an encoded dot segment', 'https://hooks.retail.test/a2a/%2e%2e/admin'],
    ['an encoded slash', 'https://hooks.retail.test/a2a/..%2fadmin'],
    ['a backslash', 'https://hooks.retail.test\\@elsewhere.test/../a2a/'],
    ["another caller's target", 'https://hooks.acme.test/'],
    ['no URL at all', 'hooks.retail.test/a2a/'],
  ])('a webhook with %s is refused wherever it appears', async (_, url) => {
    const client = inventory('retail/storefront')
    const { id } = await client.send(waiting())
    await world.expectRefusal('webhook_refused', () => client.createWebhook(id, { url }))
    await world.expectRefusal('webhook_refused', () => client.send(waiting(), inline(url)))
    await world.expectRefusal('webhook_refused', () => collect(client.stream(waiting(), inline(url))))
  })

  test('an agent with push or streaming off says so, whatever the task and the webhook', async () => {
    const client = world.client('retail/storefront', 'retail/helpdesk')
    const { id } = await client.send(message('ask', { text: 'need input' }))
    const calls = [
      [() => client.createWebhook(id, { url: 'https://elsewhere.test/' }), 'PushNotificationNotSupportedError'],
      [() => client.createWebhook('missing', { url: allowed }), 'PushNotificationNotSupportedError'],
      [() => client.getWebhook('missing', 'hook'), 'PushNotificationNotSupportedError'],
      [() => client.listWebhooks('missing'), 'PushNotificationNotSupportedError'],
      [() => client.deleteWebhook('missing', 'hook'), 'PushNotificationNotSupportedError'],
      [() => collect(client.subscribe('missing')), 'UnsupportedOperationError'],
    ]
    for (const [call, kind] of calls) {
      const refusal = await world.expectRefusal('bad_request', call)
      if (binding.features.includes('errorKinds')) expect(refusal.kind).toBe(kind)
    }
    await world.expectRefusal('not_found', () => world.client('acme/buyer', 'retail/helpdesk').getWebhook(id, 'hook'))
  })

  test('a caller with no list may register none', async () => {
    await world.expectRefusal('webhook_refused', () => inventory('retail/kiosk').send(waiting(), inline(allowed)))
  })

  if (binding.features.includes('inlineWebhookTask')) {
    test("an inline webhook cannot name someone else's task", async () => {
      const { id } = await inventory('retail/storefront').send(waiting())
      const configuration = inline('https://hooks.acme.test/', { taskId: id })
      await world.expectRefusal('task_not_found', () => inventory('acme/buyer').send(waiting(), configuration))
    })
  }
})
