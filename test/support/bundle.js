// Vitest's global setup. The tests start `hopward` hundreds of times, and most of a start is spent finding and
// compiling a thousand modules. So host.js and `dist` are joined into one script, whose compiled code run-bundle.cjs can keep.
// Set HOPWARD_TEST_UNBUNDLED=1 to run `dist` itself, in a new process each time,
// as the demo's tests and the system tests always do.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { isBuiltin } from 'node:module'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { build } from 'esbuild'

const NATIVE = ['lmdb']

const asOneScript = {
  name: 'as-one-script',
  setup(bundler) {
    // A script cannot hold `import`, so whatever stays outside is required.
    bundler.onResolve({ filter: /^[^./]/ }, ({ path, namespace }) => {
      if (namespace === 'outside') return { path, external: true }
      if (isBuiltin(path) || NATIVE.includes(path)) return { path, namespace: 'outside' }
    })
    bundler.onLoad({ filter: /^/, namespace: 'outside' }, ({ path }) => ({
      contents: `module.exports = require(${JSON.stringify(path)})`,
    }))
    // Each module still finds the files that lie beside it.
    bundler.onLoad({ filter: /\.[cm]?js$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8')
        .replace(/^#!.*/, '')
        .replaceAll('import.meta.url', JSON.stringify(pathToFileURL(path)))
        .replace(/\b__dirname\b/g, JSON.stringify(dirname(path))),
    }))
  },
}

export default async function setup() {
  if (process.env.HOPWARD_TEST_UNBUNDLED) return
  const dir = mkdtempSync(join(tmpdir(), 'hopward-bundle-'))
  const outfile = join(dir, 'hopward.js')
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL('host.js', import.meta.url))],
    write: false,
    bundle: true,
    platform: 'node',
    format: 'esm',
    // The files that Node itself would choose.
    mainFields: ['main'],
    conditions: [],
    keepNames: true,
    banner: { js: '(async function (require) { "use strict";' },
    footer: { js: '})' },
    plugins: [asOneScript],
    logLevel: 'error',
  })
  // Pure ASCII is read without decoding. esbuild leaves comments and regular expressions unescaped.
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`
  writeFileSync(outfile, outputFiles[0].text.replace(/[\u0080-\uffff]/g, escaped))
  process.env.HOPWARD_TEST_BUNDLE = outfile
  return () => rmSync(dir, { recursive: true, force: true })
}
