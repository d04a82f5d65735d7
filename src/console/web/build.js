// Bundles the console into dist/console/web/, with the licences of the libraries in it.
// The approvers' page shares its styles, and so gets its style sheet here.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { build } from 'esbuild'

/** Drops a module of the gateway that is imported only by code which the browser never calls. */
const pureModules = {
  name: 'pure-modules',
  setup: ({ onResolve }) =>
    onResolve({ filter: /^\..*\.js$/ }, ({ path, resolveDir, importer }) =>
      /[\\/]src[\\/](core|policy|analysis)[\\/][\w\\/-]+\.ts$/.test(importer)
        ? { path: join(resolveDir, path.replace(/js$/, 'ts')), sideEffects: false }
        : undefined,
    ),
}

const { metafile } = await build({
  entryPoints: [
    { in: 'src/console/web/main.tsx', out: 'app' },
    { in: 'src/console/web/styles/index.css', out: 'app' },
  ],
  outdir: 'dist/console/web',
  bundle: true,
  minify: true,
  target: 'es2023',
  alias: { 'node:crypto': './src/console/web/node-crypto.ts' },
  loader: { '.min.js': 'text' },
  plugins: [pureModules],
  legalComments: 'eof',
  metafile: true,
  logLevel: 'warning',
})

await build({
  entryPoints: ['src/gateway/approvals/page/page.css'],
  outdir: 'dist/gateway/approvals/page',
  bundle: true,
  minify: true,
  logLevel: 'warning',
})

const inputs = Object.entries(metafile.outputs['dist/console/web/app.js'].inputs).filter(
  ([, input]) => input.bytesInOutput > 0,
)
const libraries = new Set(inputs.flatMap(([path]) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []))
const notices = [...libraries].map((folder) => {
  const { name, version } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'))
  const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file))
  return `${name} ${version} (source: the npm package)\n\n${readFileSync(join(folder, licence), 'utf8')}`
})
// In the script itself, because a report travels alone.
const comment = notices.join('\n\n').replace(/\*\//g, '* /').replace(/\r/g, '')
writeFileSync('dist/console/web/app.js', `/*! Bundled libraries\n\n${comment}\n*/\n`, { flag: 'a' })
