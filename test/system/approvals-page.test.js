import { execFileSync } from 'node:child_process'
import { createServer } from 'node:http'
import { chromium } from 'playwright-core'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { APPROVERS, addApprovals } from '../support/approvals.js'
import { listen } from '../support/loopback.js'
import { message } from '../support/messages.js'
import { PORTAL } from '../support/people-world.js'
import { shareKeys, startReplica } from '../support/replicas.js'
import { browse, startSignInServer } from '../support/sign-in.js'
import { useValkey } from '../support/valkey.js'
import { useWorld } from '../support/world.js'
import { button, HOSTILE, region, textOf } from './console-browser.js'

const ORDERS = 'retail/orders'
const WHY = 'A second person checks each large order.'
const SECRET = 'a secret for tests'
const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true, colorScheme: 'dark' }
const ARGS = [
  '--disable-gpu',
  '--disable-quic',
  '--disable-background-networking',
  '--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
]
const [treasurer, colleague, visitor] = ['u-7', 'u-8', 'u-9']

let browser
/** Another site. It takes the notifications, and serves `html`. */
let site
const notified = []
const accessTokens = []

const valkey = useValkey()
const world = useWorld({
  policy(policy) {
    addApprovals(policy)
    policy.people.approvers = { issuer: 'company', claims: { groups: 'treasury' } }
    Object.assign(policy.require['four-eyes'], { approval: { by: 'approvers' }, why: WHY })
  },
  async config(config, { issuers, url }) {
    site = await listen(
      createServer(async (request, response) => {
        if (request.method === 'POST') notified.push(JSON.parse(Buffer.concat(await request.toArray())))
        response.writeHead(200, { 'content-type': 'text/html' }).end(site.html)
      }),
    )
    const client = (client_id, rest) => ({ client_id, redirect_uris: [`${url}/approvals/page/callback`], ...rest })
    issuers.company = await startSignInServer({
      scopes: ['approve'],
      groups: { [treasurer]: ['treasury'], [colleague]: ['treasury'] },
      formatFor: () => 'jwt',
      clients: [client(APPROVERS, { client_secret: SECRET }), client('public', { token_endpoint_auth_method: 'none' })],
    })
    issuers.company.provider.on('grant.success', ({ body }) => accessTokens.push(body.access_token))
    config.issuers.company = { issuer: issuers.company.url, audience: url }
    config.approvals = { issuer: 'company', client: APPROVERS, clientSecret: SECRET, scopes: ['approve'] }
    Object.assign(config.approvals, { resource: url, hold: '0s', notify: site.origin })
    // Even a site that may call agents must get nothing from the page.
    config.allowedOrigins = [site.origin]
    await shareKeys(config, world)
    config.store = { url: valkey.url }
  },
})

beforeAll(async () => {
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim()
  browser = await chromium.launch({ executablePath, args: ARGS })
})
afterAll(() => Promise.all([browser?.close(), site?.stop()]))

let amount = 1000

/** A call that needs approval. `again` sends it once more. */
async function ask(text = 'Two kettles, please.') {
  const caller = world.caller(PORTAL, { person: 'u-1042' })
  const data = { amount: ++amount }
  const again = () => caller.send(ORDERS, message('place-order', { text, data }))
  const { reason, headers } = await again()
  expect(reason).toBe('approval_pending')
  const id = headers['hopward-approval']
  return { id, again, data, link: `${world.url}/approvals/?id=${id}` }
}

async function newPage(options) {
  const context = await browser.newContext({ ignoreHTTPSErrors: true, ...options })
  onTestFinished(() => context.close())
  return context.newPage()
}

async function enter(page, person) {
  await page.getByLabel('Person').fill(person)
  await page.keyboard.press('Enter')
  await page.waitForURL(`${world.url}/**`)
}

async function signIn(person, link = `${world.url}/approvals/`, options = {}) {
  const page = await newPage(options)
  await page.goto(link)
  await enter(page, person)
  return page
}

const heading = (page) => textOf(page.locator('h1'))
const fitsWidth = (page, { width }) => page.evaluate((most) => document.documentElement.scrollWidth <= most, width)

async function expectStillWaiting({ again }) {
  const before = world.agents[ORDERS].received.length
  expect((await again()).reason).toBe('approval_pending')
  expect(world.agents[ORDERS].received).toHaveLength(before)
}

test("an approver follows a notification's link, signs in, and approves by keyboard what is then forwarded", async () => {
  const { id, again, data } = await ask()
  await expect.poll(() => notified.map((one) => one.id)).toContain(id)
  const page = await newPage()
  const urls = []
  const complaints = []
  page.on('request', (request) => urls.push(request.url()))
  page.on('console', (entry) => entry.text().includes('Content Security') && complaints.push(entry.text()))
  await page.goto(notified.find((one) => one.id === id).url)
  await enter(page, treasurer)

  await heading(page).toBe('Call to retail/orders/place-order')
  const asked = new URL(urls.find((url) => url.includes('code_challenge'))).searchParams
  expect([...asked.keys()]).toEqual(expect.arrayContaining(['state', 'nonce', 'code_challenge']))
  await textOf(region(page, 'Who asked')).toMatch(/u-1042.*retail\/portal/s)
  await textOf(region(page, 'Why it needs approval')).toMatch(new RegExp(`four-eyes.*approvers.*${WHY}`, 's'))
  await textOf(page.locator('.heading .badge')).toMatch(/^5\d minutes left$/)
  const shown = await page.locator('pre').textContent()
  expect(shown).toContain('Two kettles, please.')
  expect(shown).toContain(`"amount": ${data.amount}`)

  for (const _ of ['Approvals', 'Sign out', 'Reason']) await page.keyboard.press('Tab')
  await page.keyboard.type('Checked')
  await page.keyboard.press('Tab')
  await page.keyboard.press('Enter')
  await heading(page).toBe('Approved')
  expect((await again()).reason).toBeUndefined()
  expect(JSON.parse(shown).params.message.parts).toEqual(world.received(ORDERS).message.parts)
  const record = await world.audit.find((one) => one.operation === 'DecideApproval' && one.approval?.id === id)
  expect(record.approval.decisions).toMatchObject([{ decision: 'approve', by: { sub: treasurer }, why: 'Checked' }])

  const cookies = (await page.context().cookies()).filter(({ name }) => name.includes('hopward'))
  expect(cookies).toMatchObject([{ name: '__Host-hopward-session', httpOnly: true, secure: true, sameSite: 'Lax' }])
  const seen = JSON.stringify([urls, cookies, await page.content(), world.gateway.logs, world.audit.text()])
  expect(seen).not.toContain(accessTokens.at(-1).split('.')[2])
  expect(complaints).toEqual([])
})

test('on a phone, an approver picks a request from the list and must give a reason to reject it', async () => {
  const { id, again, link } = await ask('x'.repeat(300))
  const page = await signIn(treasurer, undefined, PHONE)
  await heading(page).toBe('Waiting for you')
  expect(await fitsWidth(page, PHONE.viewport)).toBe(true)
  await page.locator(`a[href$="${id}"]`).tap()
  await button(page, 'Reject').tap()
  expect(await page.locator('textarea:invalid').count()).toBe(1)
  expect(await fitsWidth(page, PHONE.viewport)).toBe(true)
  expect(await page.evaluate(() => getComputedStyle(document.body).backgroundColor)).toBe('rgb(13, 17, 24)')

  await page.getByLabel('Reason').fill('No such order')
  await button(page, 'Reject').tap()
  await heading(page).toBe('Rejected')
  await world.expectRefusal('approval_rejected', again)
  await page.goto(link)
  await textOf(page.locator('main')).toContain('No open request')
})

test('the page shows markup as text and invisible characters as their codes, to the end of a large call', async () => {
  const hidden = '\u202e\u2066\u200b\u00ad\u00a0\u2028\u3164\ufe0f\u{e0041}\u061c\u0085'
  const filler = '😀 lorem ipsum '.repeat(40_000)
  const { link } = await ask(`${HOSTILE}<!--text-->$& ${hidden} שלום 12 עולם ${filler}${'\u200d'.repeat(9)}the end`)
  const page = await signIn(treasurer, link, PHONE)
  const codes = ['202E', '2066', '200B', '00AD', '00A0', '2028', '3164', 'FE0F', 'E0041', '061C', '0085']
  expect(await page.locator('pre mark').allTextContents()).toEqual([...codes, '200D ×9'].map((code) => `U+${code}`))
  const shown = await page.locator('pre').textContent()
  expect(shown.includes(`${HOSTILE}<!--text-->$& `) && shown.includes(`${filler}U+200D ×9the end`)).toBe(true)
  expect(await page.locator('img, script').count()).toBe(0)
  expect(await page.locator('pre bdi').allTextContents()).toEqual(['שלום', 'עולם'])
  await textOf(page.locator('.notice')).toContain('invisible')
  expect(await fitsWidth(page, PHONE.viewport)).toBe(true)
})

test('someone who may decide nothing is told so, and sees no content', async () => {
  const request = await ask('For the treasury only')
  const page = await signIn(visitor)
  await heading(page).toBe('You are not an approver')
  await page.goto(request.link)
  await textOf(page.locator('main')).toContain('not among those who decide')
  expect(await page.content()).not.toContain('treasury only')

  const token = await page.locator('[name=token]').inputValue()
  const form = { token, id: request.id, decision: 'approve' }
  const reply = await page.request.post(`${world.url}/approvals/page/decide`, { form, headers: { origin: world.url } })
  expect(await reply.text()).toContain('not among those who decide')
  const records = world.audit.records().filter(({ person }) => person?.sub === visitor)
  expect(records.map(({ operation, reason, target }) => [operation, reason, target])).toEqual([
    ['ListApprovals', null, null],
    ['GetApproval', 'not_allowed', 'retail/orders'],
    ['DecideApproval', 'not_allowed', 'retail/orders'],
  ])
  await expectStillWaiting(request)
})

test('a request that someone else has decided meanwhile, or that has expired, says so', async () => {
  const { link } = await ask()
  const [slow, quick] = [await signIn(treasurer, link), await signIn(colleague, link)]
  await button(quick, 'Approve').click()
  await heading(quick).toBe('Approved')
  await button(slow, 'Approve').click()
  await textOf(slow.locator('main')).toContain('approved already')

  await world.changeConfig((config) => Object.assign(config.approvals, { expires: '1m' }))
  onTestFinished(() => world.changeConfig())
  await slow.goto((await ask()).link)
  await world.advanceClock(120_000)
  await button(slow, 'Approve').click()
  await textOf(slow.locator('main')).toContain('expired')
  await heading(slow).toBe('You cannot decide this request')
})

test('another site can neither submit, frame nor read the page', async () => {
  const request = await ask()
  const page = await signIn(treasurer, request.link)
  const fields = { token: await page.locator('[name=token]').first().inputValue(), id: request.id, decision: 'approve' }
  const action = `${world.url}/approvals/page/decide`
  const inputs = Object.entries(fields).map(([name, value]) => `<input name="${name}" value="${value}">`)
  site.html = `<form method="post" action="${action}">${inputs.join('')}<button>Go</button></form><iframe src="${request.link}"></iframe>`

  await page.goto(site.origin)
  expect(page.frames()[1].url()).toMatch(/^chrome-error:/)
  const read = (url) => fetch(url, { credentials: 'include' }).then((reply) => reply.text(), String)
  expect(await page.evaluate(read, request.link)).toContain('Failed to fetch')
  await button(page, 'Go').click()
  await heading(page).toBe('Nothing was done')

  const post = (form, headers) => page.request.post(action, { form, headers })
  expect((await post({ ...fields, token: 'wrong' }, { origin: world.url })).status()).toBe(403)
  expect((await post(fields, { origin: site.origin })).status()).toBe(403)
  expect((await post(fields, {})).status()).toBe(403)
  expect((await post({ ...fields, why: 'x'.repeat(2001) }, { origin: world.url })).status()).toBe(400)
  await page.goto(`${world.url}/.well-known/jwks.json`)
  expect(await page.evaluate(read, request.link)).toContain('Nothing was done')
  // The API takes no cookie.
  expect((await page.request.get(`${world.url}/approvals`)).status()).toBe(401)
  await expectStillWaiting(request)
})

test('signing out ends the session at the gateway, and the provider then asks who it is', async () => {
  const { link } = await ask()
  const page = await signIn(treasurer, link)
  const session = (await page.context().cookies()).filter(({ name }) => name.includes('hopward'))
  await button(page, 'Sign out').click()
  await heading(page).toBe('You are signed out')
  await page.context().addCookies(session)
  await page.goto(link)
  await enter(page, treasurer)
  expect(page.url()).toBe(link)
})

test('an expired sign-in decides nothing, and leads back to the same request', async () => {
  const request = await ask()
  const page = await signIn(treasurer, request.link)
  await page.getByLabel('Reason').fill('Looks right')
  await world.advanceClock(15 * 60_000)
  await button(page, 'Approve').click()
  await heading(page).toBe('Your sign-in has expired')
  await textOf(page.locator('blockquote')).toBe('Looks right')

  // The provider keeps the real time.
  await world.advanceClock(-15 * 60_000)
  await page.context().clearCookies()
  await page.getByRole('link', { name: 'Sign in again' }).click()
  await enter(page, treasurer)
  expect(page.url()).toBe(request.link)
  await expectStillWaiting(request)
})

test('a provider that is down or refuses, or a token for something else, gives a message and a way back', async () => {
  const { link } = await ask()
  const page = await newPage()
  const retry = () => page.getByRole('link', { name: 'Try again' }).click()
  const { company } = world.issuers
  company.isDown = true
  await page.goto(link).finally(() => Object.assign(company, { isDown: false }))
  await heading(page).toBe('The sign-in provider is not available')
  await retry()
  await enter(page, '')
  await textOf(page.locator('blockquote')).toBe('access_denied')

  await world.changeConfig((config) => Object.assign(config.approvals, { resource: 'https://other.test/' }))
  await retry()
  await enter(page, treasurer).finally(() => world.changeConfig())
  await heading(page).toBe('The gateway does not accept your sign-in')
  await expect.poll(() => world.gateway.logs.findLast(({ error }) => error)?.error).toContain('audience')
  const failed = () => world.audit.records().filter(({ operation }) => operation === 'ApproverSignIn')
  await expect.poll(failed).toMatchObject([
    { reason: 'unauthenticated', detail: expect.stringContaining('access_denied') },
    { reason: 'unauthenticated', detail: expect.stringContaining('audience') },
  ])
  await page.context().clearCookies()
  await retry()
  await enter(page, treasurer)
  expect(page.url()).toBe(link)
})

test('a sign-in as a public client may change replicas at each step, and only its own browser can finish it', async () => {
  const asPublic = ({ approvals }) => Object.assign(approvals, { client: 'public', clientSecret: undefined })
  await world.changeConfig(asPublic)
  onTestFinished(() => world.changeConfig())
  const replica = await startReplica(world, asPublic)
  const { id } = await ask('Across replicas')
  const get = (at, path, cookie) => at.caller().request(path, { headers: { cookie } })
  const cookieOf = ({ headers }) => headers['set-cookie'].map((cookie) => cookie.split(';')[0]).join('; ')

  const started = await get(world, `/approvals/?id=${id}`)
  const callback = `/approvals/page/callback?${await browse(new URL(started.headers.location), treasurer)}`
  const anotherBrowser = cookieOf(await get(world, '/approvals/'))
  expect((await get(replica, callback, anotherBrowser)).status).toBe(400)
  const finished = await get(replica, callback, cookieOf(started))
  expect((await get(world, finished.headers.location, cookieOf(finished))).text).toContain('Across replicas')
  expect((await get(world, callback, cookieOf(started))).text).toContain('invalid_grant')
})
