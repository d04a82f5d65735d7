// Runs one `hopward` command after another in this process, since loading and warming up cost more than most commands.
// Each gateway is built anew from its files. It answers child.js.
import { run } from '../../dist/cli/program.js'

const commands = {
  async run({ args, cwd, env }) {
    process.chdir(cwd)
    for (const name of Object.keys(process.env)) if (!(name in env)) delete process.env[name]
    Object.assign(process.env, env)
    process.exitCode = 0
    await run(args)
    return process.exitCode
  },
  /** Stops the gateway as a signal does, but keeps the process. */
  async stop() {
    await new Promise((resolve) => {
      process.exit = resolve
      process.emit('SIGTERM')
    })
    process.exit = exit
    process.removeAllListeners('SIGINT')
  },
  /** Shows where a command's output ends. */
  mark(text) {
    for (const stream of [process.stdout, process.stderr]) stream.write(text)
  },
}

const { exit } = process
process.on('message', async ({ id, command, argument }) => {
  if (Object.hasOwn(commands, command)) process.send({ id, result: await commands[command](argument) }, () => {})
})
process.on('disconnect', () => exit(process.exitCode))
process.channel.ref()
