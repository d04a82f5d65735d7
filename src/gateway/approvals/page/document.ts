// The frame around each view, and how it is sent. The page has no script, and loads nothing.
import { hash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { html, raw } from 'hono/html'
import type { Wire } from '../../../protocols/http/wire.js'
import { PATHS } from './paths.js'
import type { Session } from './sessions.js'
import { visible, visibleSlices } from './visible.js'

export type Html = ReturnType<typeof html>

export interface View {
  readonly status: number
  readonly title: string
  readonly main: Html
  /** A text of any length, which takes the place of `LONG_TEXT`. */
  readonly longText?: string
}

export interface Redirect {
  readonly location: string
}

/** Callers' text is escaped, so it cannot hold this. */
export const LONG_TEXT = raw('<!--text-->')

const HEADERS = {
  'cache-control': 'no-store',
  // With `no-referrer`, a browser would send the page's own forms with `Origin: null`.
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'x-frame-options': 'DENY',
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
}

let style: { readonly text: string; readonly policy: string } | undefined

function readStyle() {
  const text = readFileSync(new URL('./page.css', import.meta.url), 'utf8')
  const allowed = `style-src 'sha256-${hash('sha256', text, 'base64')}'; img-src data:; form-action 'self'`
  return { text, policy: `default-src 'none'; ${allowed}; base-uri 'none'; frame-ancestors 'none'` }
}

export const formToken = (session: Session) => html`<input type="hidden" name="token" value="${session.formToken}">`

const account = (session: Session) => html`<form class="aside" method="post" action="${PATHS.signOut}">
${formToken(session)}<span>${visible(session.name)}</span><button class="quiet">Sign out</button></form>`

const frame = ({ title, main }: View, css: string, session: Session | undefined) => html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="format-detection" content="telephone=no, date=no, address=no, email=no">
<title>${title} · Hopward</title>
<style>${raw(css)}</style>
<link rel="icon" href="data:,">
</head>
<body>
<header class="top">
<span class="brand"><svg viewBox="0 0 24 24" aria-hidden="true"><path d="M12 2 4 5v7c0 5 3.5 8.3 8 10 4.5-1.7 8-5 8-10V5z"/><path class="hop" d="M8 14c1-6.5 7-6.5 8 0"/></svg>Hopward</span>
<nav><a href="${PATHS.home}">Approvals</a></nav>
${session && account(session)}
</header>
<main>${main}</main>
</body>
</html>
`

function* slicesOf(page: string, longText = ''): Generator<Buffer> {
  const [before = '', after = ''] = page.split(String(LONG_TEXT))
  yield Buffer.from(before)
  for (const slice of visibleSlices(longText)) yield Buffer.from(slice)
  yield Buffer.from(after)
}

export async function send(wire: Wire, answer: View | Redirect, cookies: string[], session?: Session): Promise<void> {
  style ??= readStyle()
  const headers = { ...HEADERS, 'content-security-policy': style.policy, 'set-cookie': cookies }
  if ('location' in answer) return wire.send(303, { ...headers, location: answer.location })
  const page = String(await frame(answer, style.text, session))
  if (wire.gone) return
  wire.response.writeHead(answer.status, { ...headers, 'content-type': 'text/html; charset=utf-8' })
  if (wire.method !== 'HEAD') await wire.pour(slicesOf(page, answer.longText))
  wire.end()
}
