#!/usr/bin/env node
import { CommanderError } from 'commander'
import { createProgram } from './cli/program.js'
import { errorMessage, printable } from './core/text.js'

const COULD_NOT_RUN = 2

// A reader such as `head` may leave early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error
})

try {
  const program = await createProgram(process.argv.slice(2))
  await program.parseAsync()
} catch (error) {
  // Commander has printed its own message, and also ends --help and --version this way.
  if (!(error instanceof CommanderError)) console.error(printable(errorMessage(error)))
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : COULD_NOT_RUN
}
