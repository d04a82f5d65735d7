import { describe } from 'vitest'
import { memoryProperties } from './chain-memory-suite.js'

describe('what chains remember on one gateway', () => memoryProperties())
