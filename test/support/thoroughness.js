// The tests that only compute run a fifth of their cases in `npm test`, and all of them with the system tests.
const isThorough = Boolean(process.env.HOPWARD_TEST_THOROUGH)

export const runsOf = (all) => (isThorough ? all : Math.ceil(all / 5))

/** Only all the cases together are sure to cover each kind so often. */
export const coverageOf = (least) => (isThorough ? least : 0)
