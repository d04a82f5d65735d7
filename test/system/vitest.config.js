import { defineConfig } from 'vitest/config'
import usual from '../vitest.config.js'

// These tests need nginx and traefik on PATH.
export default defineConfig({ ...usual, test: { ...usual.test, include: ['test/system/**/*.test.js'], exclude: [] } })
