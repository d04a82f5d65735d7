import { defineConfig } from 'vitest/config'
import usual from '../vitest.config.js'

// These tests need the programs that .ci/run installs.
export default defineConfig({ ...usual, test: { ...usual.test, include: ['test/system/**/*.test.js'], exclude: [] } })
