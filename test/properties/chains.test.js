import { describe } from 'vitest'
import { chainProperties } from './chain-suite.js'

describe('chains on one gateway', () => chainProperties())
