import { execFileSync } from 'node:child_process'
import { chromium } from 'playwright-core'
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest'

const FLAGS = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
]

export const HOSTILE = '</script><!--<img src=x onerror=alert(1)>'

/**
 * One Chromium for the file. The function returned opens a page, and fails the test if that page throws, breaks its
 * content security policy, gains an element from outsiders' text, or asks for anything from elsewhere.
 */
export function useBrowser() {
  let browser
  beforeAll(async () => {
    const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim()
    browser = await chromium.launch({ executablePath, args: FLAGS })
  })
  afterAll(() => browser?.close())

  return async (url, options) => {
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, ...options })
    const own = url.startsWith('file:') ? url : `${new URL(url).origin}/`
    const faults = []
    page.on('pageerror', (error) => faults.push(error.message))
    page.on('dialog', (dialog) => faults.push(`dialog ${dialog.message()}`))
    // The map's layout runs in a worker, which the page makes from a blob.
    const isOwn = (address) => address.startsWith(own) || address.startsWith('blob:')
    page.on('request', (request) => isOwn(request.url()) || faults.push(`request ${request.url()}`))
    await page.exposeFunction('reportViolation', (directive) => faults.push(`violation ${directive}`))
    await page.addInitScript(() =>
      addEventListener('securitypolicyviolation', (event) => reportViolation(event.violatedDirective)),
    )
    onTestFinished(async () => {
      const injected = await page.locator('img').count()
      await page.close()
      expect({ faults, injected }).toEqual({ faults: [], injected: 0 })
    })
    await page.goto(url)
    return page
  }
}

export const button = (scope, name) => scope.getByRole('button', { name, exact: true })
export const region = (scope, name) => scope.getByRole('region', { name, exact: true })
export const tile = (page, label) => page.locator('.tile', { hasText: label })
export const textOf = (locator) => expect.poll(() => locator.innerText())
export const countOf = (locator) => expect.poll(() => locator.count())
export const focusOf = (page) => expect.poll(() => page.evaluate(() => document.activeElement.ariaLabel))
