import { defineConfig } from 'vitest/config'
import usual from '../vitest.config.js'

// The scenarios, with the Python A2A SDK at both ends. See README.md here.
export default defineConfig({
  ...usual,
  test: {
    ...usual.test,
    include: [
      'test/scenarios/{scopes,tenants,delegation,ownership,webhooks,lists,streams,extended-card}.test.js',
      'test/interop/*.test.js',
    ],
    exclude: [],
    env: { ...usual.test.env, HOPWARD_TEST_BINDINGS: new URL('bindings.js', import.meta.url).href },
    maxWorkers: 2,
  },
})
