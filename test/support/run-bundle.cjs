// Runs the script that bundle.js made, with the code that an earlier run compiled.
const { existsSync, readFileSync, renameSync, writeFileSync } = require('node:fs')
const { Script } = require('node:vm')

const WARM_AFTER_MS = 2000

const filename = process.env.HOPWARD_TEST_BUNDLE
const cache = `${filename}.cache`
const cachedData = existsSync(cache) ? readFileSync(cache) : undefined
const script = new Script(readFileSync(filename, 'latin1'), { filename, cachedData })

function keepCompiledCode() {
  if (existsSync(cache)) return
  writeFileSync(`${cache}.${process.pid}`, script.createCachedData())
  renameSync(`${cache}.${process.pid}`, cache)
}

// V8 compiles a function when it first runs, so the cache is taken once the process has done some work.
setTimeout(keepCompiledCode, WARM_AFTER_MS).unref()

script.runInThisContext()(require)
