import { fileURLToPath } from 'node:url'
import { defineConfig } from 'vitest/config'

export default defineConfig({
  root: fileURLToPath(new URL('..', import.meta.url)),
  test: {
    include: ['test/**/*.test.js'],
    exclude: ['test/system/**', 'test/interop/**'],
    // Most files start real processes, which take their time on a busy machine.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 25 } },
    globalSetup: ['test/support/bundle.js'],
    // A worker loads the SDKs and oidc-provider once, so a file must leave no global changed.
    isolate: false,
    // Node runs these as they are, and faster than through Vite.
    server: { deps: { external: [/\/dist\//] } },
    // Nothing on loopback needs further roots, and each child process would parse them all.
    env: { NODE_EXTRA_CA_CERTS: '' },
    maxWorkers: 4,
    experimental: { viteModuleRunner: false, nodeLoader: false },
    silent: 'passed-only',
  },
})
