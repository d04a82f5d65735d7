import type { SourceFile } from '../core/files/yaml-file.js'
import { errorMessage } from '../core/text.js'
import { compileOrThrow } from './compile.js'
import type { Policy } from './model.js'
import { type ReadableDenies, readableDenies } from './readable-denies.js'

export type Loaded = { readonly policy: Policy } | { readonly error: string; readonly readable: ReadableDenies }

/** The policy or, whatever keeps it from compiling, the deny rules that can be read. */
export function policyOrDenies(sources: readonly SourceFile[]): Loaded {
  try {
    return { policy: compileOrThrow(sources) }
  } catch (error) {
    return { error: errorMessage(error), readable: readableDenies(sources) }
  }
}
