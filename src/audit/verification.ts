import type { KeyObject } from 'node:crypto'
import { quote } from '../core/text.js'
import { type ChainedLine, type Checkpoint, isSignedBy, readLine } from './chained-line.js'
import { formatHead, type Head } from './hash-chain.js'
import { type Place, type Problem, ReadRun, records } from './read-run.js'

export interface RunSummary {
  readonly logId: string | undefined
  readonly run: string
  readonly first: number
  readonly last: number
  /** Whether earlier records of its gateway exist that are not in these files. */
  readonly continued: boolean
  readonly unproved: number
  /** Those of them that only a checkpoint with an unknown key or a wrong signature covers. */
  readonly unsigned: number
  readonly end: 'stopped' | 'unclean stop' | 'failed write' | 'open'
}

export interface Verdict {
  /** The first of them, in line order. `problemCount` counts all. */
  readonly problems: readonly Problem<string>[]
  readonly problemCount: number
  readonly records: number
  readonly unproved: number
  readonly repeated: number
  readonly unreadable: number
  readonly firstUnreadable: string | undefined
  readonly runs: readonly RunSummary[]
}

const MAX_PROBLEMS = 100
const HEAD_OPTION: Place = { name: '--head', order: Number.POSITIVE_INFINITY }
/** Many times what a gateway writes again after a truncation. */
const REMEMBERED = 200_000
/** A new process's first line, which lands on the end of any line that its predecessor left unfinished. */
const OPENING = /(?=\{"event":"(?:start|resume)",)/

/** Checks the lines of audit logs in one pass. Memory grows with the number of runs, not of records. */
export class Verification {
  readonly #runs = new Map<string, ReadRun>()
  /** By run, the event that began a later run from it. */
  readonly #successors = new Map<string, string>()
  readonly #problems: Problem[] = []
  readonly #unknownKeys = new Set<string>()
  readonly #missingHeads: Map<string, Head>
  readonly #counts = { problemCount: 0, records: 0, repeated: 0, unreadable: 0 }
  #lines = 0
  #firstUnreadable: string | undefined
  #newer = new Map<string, string>()
  #older = new Map<string, string>()

  constructor(
    private readonly keys: readonly { readonly kid: string; readonly key: KeyObject }[],
    heads: readonly Head[] = [],
  ) {
    this.#missingHeads = new Map(heads.map((head) => [formatHead(head), head]))
  }

  add(text: string, name: string): void {
    const at = { name, order: this.#lines++ }
    const trimmed = text.trim()
    if (trimmed === '') return
    const line = readLine(trimmed)
    if (line === 'unreadable') for (const part of trimmed.split(OPENING)) this.#addRead(readLine(part), at)
    else this.#addRead(line, at)
  }

  finish(): Verdict {
    const earliest = new Map<string | undefined, ReadRun>()
    // The run that began a hash chain is its earliest, wherever it has been put.
    for (const run of this.#runs.values())
      if (run.opening && run.opening.follows === undefined) earliest.set(run.logId, run)
    const runs = [...this.#runs.values()].map((run) => {
      run.finish()
      if (!earliest.has(run.logId)) earliest.set(run.logId, run)
      this.#checkBeginning(run, earliest.get(run.logId) ?? run)
      return this.#summarize(run)
    })
    for (const { run, seq } of this.#missingHeads.values()) {
      const read = this.#runs.get(run)
      const detail = `the files do not hold the head given with --head, record ${seq} of run ${run}`
      this.#report({ at: read?.lastAt ?? HEAD_OPTION, what: read && read.last >= seq ? 'changed' : 'removed', detail })
    }
    const unproved = runs.reduce((sum, run) => sum + run.unproved, 0)
    const problems = this.#problems.map((problem) => ({ ...problem, at: problem.at.name }))
    return { problems, ...this.#counts, unproved, firstUnreadable: this.#firstUnreadable, runs }
  }

  /** Some problems show only after later lines have been read, so each is put in its place. */
  readonly #report = (problem: Problem): void => {
    this.#counts.problemCount++
    const before = this.#problems.findLastIndex(({ at }) => at.order <= problem.at.order)
    this.#problems.splice(before + 1, 0, problem)
    if (this.#problems.length > MAX_PROBLEMS) this.#problems.pop()
  }

  #addRead(line: ReturnType<typeof readLine>, at: Place): void {
    if (line === 'unreadable') {
      // If it was a proved record, its number is now missing.
      this.#counts.unreadable++
      this.#firstUnreadable ??= at.name
    } else if (line === 'unchained')
      this.#report({
        at,
        what: 'added',
        detail: 'this line is in no hash chain: it was added, or version 0.1.0 wrote it',
      })
    else if (line !== 'message') this.#addRecord(line, at)
  }

  #addRecord(line: ChainedLine, at: Place): void {
    let run = this.#runs.get(line.run)
    if (!line.intact) {
      this.#report({ at, what: 'changed', detail: `record ${line.seq} does not match its hash` })
      // It keeps its place, so that one edit is reported once.
      if (run?.last !== line.seq - 1) return
    }
    const known = this.#hashAt(line.run, line.seq)
    const repeated = known === line.hash
    if (known === undefined) this.#remember(line)
    else if (!repeated) return void this.#report({ at, what: 'added', detail: `there is another record ${line.seq}` })
    this.#counts[repeated ? 'repeated' : 'records']++

    if (run) run.add(line, at, repeated)
    else {
      run = new ReadRun(line, at, this.#report)
      this.#runs.set(run.id, run)
    }
    if (this.#missingHeads.size > 0) this.#missingHeads.delete(formatHead(line))
    if (line.checkpoint) this.#addCheckpoint(run, line, line.checkpoint, at)
  }

  #addCheckpoint(run: ReadRun, line: ChainedLine, checkpoint: Checkpoint, at: Place): void {
    const { event, follows, logId } = checkpoint
    // One that fails has been reported. Its word is still taken, so that the runs around it are not blamed too.
    const signed = line.intact && this.#checkSignature(line, checkpoint, at)
    if (signed) run.proved = Math.max(run.proved, line.seq)
    run.checkpointed = Math.max(run.checkpointed, line.seq)
    run.logId = logId
    if (event === 'stop') run.stopped = true
    if (run.opening || (event !== 'start' && event !== 'resume')) return

    const before = follows === undefined ? undefined : this.#runs.get(follows)
    const seq = line.seq - 1
    run.opening = { follows, inOrder: before !== undefined && before.last >= seq }
    if (follows !== undefined) this.#successors.set(follows, event)
    if (!before || !signed) return
    before.logId ??= logId
    const hash = this.#hashAt(before.id, seq)
    if (hash === line.prev) before.proved = Math.max(before.proved, seq)
    // A start always follows a checkpoint, which still tells once the hash has been forgotten.
    else if (
      hash !== undefined ||
      (event === 'start' && before.first <= seq && seq <= before.last && before.proved < seq)
    )
      this.#report({ at, what: 'changed', detail: `record ${seq} is not the one that this checkpoint follows` })
  }

  #checkSignature({ hash, seq }: ChainedLine, checkpoint: Checkpoint, at: Place): boolean {
    const { kid } = checkpoint
    const candidates = this.keys.filter((key) => key.kid === kid)
    if (candidates.some(({ key }) => isSignedBy(key, hash, checkpoint))) return true
    if (candidates.length > 0) {
      const detail = `the signature of checkpoint ${seq} is wrong, so it or the records before it were rewritten`
      this.#report({ at, what: 'changed', detail })
    } else if (!this.#unknownKeys.has(kid)) {
      if (this.#unknownKeys.size < MAX_PROBLEMS) this.#unknownKeys.add(kid)
      this.#report({
        at,
        what: 'unsigned',
        detail: `no --jwks file has key ${quote(kid)}, which this checkpoint names`,
      })
    }
    return false
  }

  /** Old files are deleted in time, so a gateway's earliest run may begin anywhere. Each later one must join on. */
  #checkBeginning(run: ReadRun, earliest: ReadRun): void {
    const at = run.firstAt
    if (run.logId === undefined) {
      const detail = `no checkpoint in these files vouches for ${records(run.first, run.last)} of run ${run.id}`
      return void this.#report({ at, what: 'added', detail })
    }
    if (!run.opening) {
      if (run !== earliest) this.#report({ at, what: 'removed', detail: `the beginning of run ${run.id} is missing` })
      return
    }
    const { follows, inOrder } = run.opening
    if (follows === undefined || inOrder) return
    const before = this.#runs.get(follows)
    const seq = run.first - 1
    if (before && before.last >= seq)
      this.#report({ at, what: 'moved', detail: `this run should come after record ${seq} of run ${follows}` })
    else if (before)
      this.#report({ at, what: 'removed', detail: `${records(before.last + 1, seq)} should come before this line` })
    else if (earliest.opening?.follows !== follows)
      this.#report({ at, what: 'removed', detail: `run ${follows}, up to record ${seq}, should come before this line` })
  }

  #summarize(run: ReadRun): RunSummary {
    const { id, logId, first, last, proved, checkpointed, stopped, opening } = run
    const unproved = run.countAfter(proved)
    const successor = this.#successors.get(id)
    const unclean = successor === 'resume' ? 'failed write' : 'unclean stop'
    return {
      logId,
      run: id,
      first,
      last,
      continued: first > 1 && !this.#runs.has(opening?.follows ?? ''),
      unproved,
      unsigned: unproved - run.countAfter(Math.max(proved, checkpointed)),
      end: stopped ? 'stopped' : successor ? unclean : 'open',
    }
  }

  #hashAt(run: string, seq: number): string | undefined {
    const key = `${run}:${seq}`
    return this.#newer.get(key) ?? this.#older.get(key)
  }

  #remember({ run, seq, hash }: Head): void {
    if (this.#newer.set(`${run}:${seq}`, hash).size === REMEMBERED)
      [this.#older, this.#newer] = [this.#newer, new Map()]
  }
}
