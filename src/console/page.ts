import { hash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { stringify } from 'devalue'
import type { ChainData, ReportData } from './api.js'
import { withoutSecrets } from './shown-policy.js'

const LOCKED_DOWN =
  "default-src 'none'; img-src data:; worker-src blob:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

export const LIVE_POLICY = `${LOCKED_DOWN}; script-src 'self'; style-src 'self'; connect-src 'self'; frame-ancestors 'none'`

export const readAsset = (name: 'app.js' | 'app.css') => readFileSync(new URL(`./web/${name}`, import.meta.url), 'utf8')

const page = (title: string, head: string, body: string) => `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="referrer" content="no-referrer">
<title>${title}</title>
${head}
<link rel="icon" href="data:,">
</head>
<body>
<div id="app"></div>
<noscript>This page needs JavaScript.</noscript>
${body}
</body>
</html>
`

export const LIVE_PAGE = page(
  'Hopward console',
  '<link rel="stylesheet" href="app.css">',
  '<script type="module" src="app.js"></script>',
)

/** Takes the place of an earlier report, which would pass for the result of a run that failed. */
export const NO_REPORT_PAGE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Hopward report</title>
<h1>No report</h1>
<p>The last run of <code>hopward report</code> failed. Its output says why.</p>
</html>
`

export const reportPage = (data: ReportData) => offlinePage('Hopward report', withoutSecrets(data))

export const chainPage = (data: ChainData) => offlinePage('Hopward chain', data)

/** One file that loads nothing. */
function offlinePage(title: string, data: ReportData | ChainData): string {
  const script = readAsset('app.js').replace(/<(?=\/script|!--)/gi, '\\x3c')
  const style = readAsset('app.css')
  const allow = (text: string) => `'sha256-${hash('sha256', text, 'base64')}'`
  const policy = `${LOCKED_DOWN}; script-src ${allow(script)}; style-src ${allow(style)}`
  const json = stringify(data).replaceAll('<', '\\u003c')
  return page(
    title,
    `<meta http-equiv="Content-Security-Policy" content="${policy}">\n<style>${style}</style>`,
    `<script id="data" type="application/json">${json}</script>\n<script type="module">${script}</script>`,
  )
}
