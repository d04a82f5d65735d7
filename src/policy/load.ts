import type { SourceFile } from '../core/files/yaml-file.js'
import { errorMessage } from '../core/text.js'
import { compileOrThrow } from './compile.js'
import type { Policy } from './model.js'
import { unvouchedSets } from './people.js'
import { type ReadableDenies, readableDenies } from './readable-denies.js'

export type Loaded =
  /** It has `readable` too if a ban's issuer is in doubt, since a gateway that lacks that issuer refuses the policy. */
  | { readonly policy: Policy; readonly readable: ReadableDenies | undefined }
  | { readonly error: string; readonly readable: ReadableDenies }

/** The policy or, whatever keeps it from compiling, the deny rules that can be read. */
export function policyOrDenies(sources: readonly SourceFile[]): Loaded {
  try {
    const policy = compileOrThrow(sources)
    return { policy, readable: unvouchedSets(policy, Date.now()).length > 0 ? readableDenies(sources) : undefined }
  } catch (error) {
    return { error: errorMessage(error), readable: readableDenies(sources) }
  }
}
