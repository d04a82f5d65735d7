import { defineConfig } from 'vitest/config'
import usual from '../vitest.config.js'

// These tests need the programs that .ci/run installs, or much time. They run `dist` as it is shipped.
export default defineConfig({
  ...usual,
  test: {
    ...usual.test,
    include: [
      'test/{system,fuzz}/**/*.test.js',
      'test/properties/{analysis,decisions,diff,learn,memory-analysis,people}.test.js',
    ],
    exclude: [],
    globalSetup: [],
    isolate: true,
    env: { HOPWARD_TEST_THOROUGH: '1' },
    maxWorkers: 3,
  },
})
