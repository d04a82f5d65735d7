import { describe } from 'vitest'
import { handleProperties } from './handle-suite.js'

describe('handles on one gateway', () => handleProperties())
