import { cpSync, existsSync } from 'node:fs'
import { join } from 'node:path'
import { root, run } from './run.js'

/** A new repository with the checkout's files as they are now, so that no build touches the checkout's `dist`. */
export async function copyOfCheckout(folder) {
  const files = await run('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], { cwd: root })
  for (const file of files.split('\0').filter((name) => name && existsSync(join(root, name)))) {
    cpSync(join(root, file), join(folder, file))
  }
  const git = (...args) =>
    run('git', ['-c', 'user.name=test', '-c', 'user.email=test@hopward.test', ...args], { cwd: folder })
  await git('init')
  await git('add', '.')
  await git('commit', '--no-gpg-sign', '--message', 'Source')
  return folder
}
