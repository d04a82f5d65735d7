import { execFileSync } from 'node:child_process'
import { launch } from 'puppeteer-core'
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest'

/** Firefox starts with a new profile, which is slow on a busy machine. */
export const PATIENCE = 300_000
const STEP = 90_000

/** With no names resolved and no proxy, only an address that a test gives can be dialled. */
const OFFLINE = {
  'network.dns.disabled': true,
  'network.trr.mode': 5,
  'network.proxy.type': 0,
  'network.captive-portal-service.enabled': false,
  'network.connectivity-service.enabled': false,
  'app.normandy.enabled': false,
  'browser.region.network.url': '',
  'browser.region.update.enabled': false,
  'browser.topsites.contile.enabled': false,
  'dom.push.connection.enabled': false,
  'extensions.blocklist.enabled': false,
  'extensions.systemAddon.update.enabled': false,
  'security.OCSP.enabled': 0,
  'services.settings.server': 'data:,#remote-settings-dummy/v1',
}

/**
 * One Firefox for the file, over WebDriver BiDi. Puppeteer drives it, since Playwright sends commands that the ESR
 * lacks. The function returned opens a page, and fails the test if that page throws or breaks its content security
 * policy.
 */
export function useFirefox() {
  let browser
  beforeAll(async () => {
    browser = await launch({
      browser: 'firefox',
      executablePath: execFileSync('sh', ['-c', 'command -v firefox-esr'], { encoding: 'utf8' }).trim(),
      // Puppeteer loosens the rules for files, but a report must open as it does for a reader.
      extraPrefsFirefox: { ...OFFLINE, 'security.fileuri.strict_origin_policy': true },
      // Firefox then aborts rather than connect to a public address.
      env: { ...process.env, MOZ_DISABLE_NONLOCAL_CONNECTIONS: '1' },
      defaultViewport: { width: 1400, height: 900 },
      timeout: PATIENCE,
    })
  }, PATIENCE)
  afterAll(() => browser?.close(), PATIENCE)

  return async (url) => {
    const page = await browser.newPage()
    page.setDefaultTimeout(STEP)
    const faults = []
    page.on('pageerror', (error) => faults.push(error.message))
    await page.evaluateOnNewDocument(() => {
      window.violations = []
      addEventListener('securitypolicyviolation', (event) => violations.push(event.violatedDirective))
    })
    onTestFinished(async () => {
      const violations = await page.evaluate(() => window.violations)
      await page.close()
      expect({ faults, violations }).toEqual({ faults: [], violations: [] })
    })
    await page.goto(url)
    return page
  }
}

/** A selector, by what Firefox tells a screen reader. */
export const aria = (role, name) => `::-p-aria([role="${role}"]${name ? `[name="${name}"]` : ''})`
export const named = (name) => `::-p-aria([name="${name}"])`
export const textOf = (page, selector) =>
  expect.poll(() => page.$eval(selector, (element) => element.textContent), { timeout: STEP })
