import { defineConfig } from 'vitest/config'
import usual from '../vitest.config.js'

// These tests need the programs that .ci/run installs, or much time. They run `dist` as it is shipped.
export default defineConfig({
  ...usual,
  test: {
    ...usual.test,
    include: ['test/system/**/*.test.js'],
    exclude: [],
    globalSetup: [],
    isolate: true,
    env: {},
    maxWorkers: 3,
  },
})
