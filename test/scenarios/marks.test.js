import { marksSuite, useMarksWorld } from '../support/marks-suite.js'

marksSuite(useMarksWorld())
