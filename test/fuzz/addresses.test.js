import { posix } from 'node:path'
import { parse as parseLegacyUrl } from 'node:url'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Routes } from '../../dist/config/routes.js'
import { findResource } from '../../dist/policy/resources.js'
import { matchWebhook } from '../../dist/policy/webhooks.js'
import { fillPath, fitsInPath, REST_ROUTES } from '../../dist/protocols/a2a/bindings/rest-routes.js'
import { checkHead } from '../../dist/protocols/http/hygiene.js'
import { fuzz, spoilt, textOf } from './fuzz.js'

const PIECES = [
  ...'/.\\;:?#@%ax -\t\0é／',
  ...['..', '/..', '/../', '//', '/a', '%2e', '%2E%2e', '%2f', '%5C', '%25', '%252e', '%00', '%61', '%20', '%3b'],
]
const odd = (...texts) => spoilt(fc.constantFrom(...texts), PIECES)
const decode = (text) => text.replace(/%([0-9a-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)))

/** As the most lenient server reads it: decoded twice, with backslashes as slashes and no path parameters. */
const leniently = (path) =>
  posix.normalize(
    decode(decode(path))
      .replaceAll('\\', '/')
      .replace(/;[^/]*/g, ''),
  )

test('a path that is accepted leads to the same target however it is normalised', () => {
  const routes = new Routes({ 'retail/shop': { path: '/shop' }, 'retail/till': { path: '/shop/till' } })
  return fuzz(odd('/agents/retail/orders/tasks/1', '/mcp/retail/db', '/shop/till/tasks', '/shop/a/till'), (path) => {
    if (checkHead({ path, query: '', request: { rawHeaders: [] }, headers: {} })) return false
    expect(new URL(path, 'https://gateway.test').href).toBe(`https://gateway.test${path}`)
    expect(leniently(path)).toBe(decode(path))
    const { target, rest } = routes.find(path)
    expect(routes.find(leniently(path)).target).toBe(target)
    if (target) expect([routes.pathOf(target), `/mcp/${target}`].map((base) => base + rest)).toContain(path)
    return target !== undefined
  })
})

test('an id in a REST path never changes the operation or another id', () => {
  const id = textOf([...PIECES, 'tasks', 'cancel', 'pushNotificationConfigs', '$&', '{id}'], 3)
  const routes = Object.values(REST_ROUTES).flatMap((all) => all.map((route) => ({ all, route })))
  const withIds = routes.filter(({ route }) => route.fields.length > 0)
  return fuzz(fc.tuple(fc.constantFrom(...withIds), fc.record({ id, taskId: id })), ([{ all, route }, params]) => {
    if (!route.fields.every((field) => fitsInPath(params[field]))) return false
    const { pathname } = new URL(fillPath(route, params), 'https://agent.test')
    for (const path of [pathname, posix.normalize(decodeURIComponent(pathname))]) {
      const found = all.filter(({ methods, pattern }) => methods.includes(route.methods[0]) && pattern.test(path))
      expect(found).toEqual([route])
      expect(route.pattern.exec(path).slice(2).map(decodeURIComponent)).toEqual(route.fields.map((one) => params[one]))
    }
    return true
  })
})

test('an allowed webhook is under its entry for every URL parser', () =>
  fuzz(
    odd('https://hooks.test/in/deeper/still?key=1', 'https://hooks.test:443/in/a', 'https://hooks.test/inner'),
    (url) => {
      if (!matchWebhook(['https://hooks.test/in'], url)) return false
      for (const { protocol, hostname, port, pathname } of [new URL(url), parseLegacyUrl(url)]) {
        expect([protocol, hostname, Number(port || 443)]).toEqual(['https:', 'hooks.test', 443])
        expect(`${leniently(pathname)}/`).toMatch(/^\/in\//)
      }
      return true
    },
  ))

const BASES = [
  'file:///public/',
  'file:///public',
  'db://host/public/',
  'https://h.test/public',
  'notes:public/',
  'public/',
]

test.each(BASES)('a resource under %s stays there', (base) => {
  const skills = [{ range: { uri: base, subtree: true } }]
  const folder = base.replace(/\/?$/, '/')
  const start = folder.slice(0, -'public/'.length)
  const uris = fc.oneof(
    odd(`${folder}a/b`, `${folder}../secret`, `${folder}a%2Fb`, `${base}?a=b`),
    textOf(PIECES, 5).map((rest) => base + rest),
  )
  return fuzz(uris, (uri) => {
    if (!findResource(skills, uri)) return false
    for (const read of [uri, URL.canParse(uri) ? new URL(uri).href : uri]) {
      const plain = decode(decode(read)).replaceAll('\\', '/')
      expect(plain.slice(0, start.length).toLowerCase()).toBe(start)
      const path = plain.slice(start.length)
      // As a file name, in which ? and # are characters like any other, and as the rest joined onto the folder.
      expect(posix.resolve('/', path)).toMatch(/^\/public(?:$|[/?#])/)
      // An encoded slash in a query's value is ordinary. A plain one could name a folder beside the entry's.
      expect(read.slice(start.length)).not.toMatch(/^public[?#].*\//s)
      expect(`${posix.resolve('/root', path.replace(/^public\/?/, ''))}/`).toMatch(/^\/root\//)
    }
    return true
  })
})
