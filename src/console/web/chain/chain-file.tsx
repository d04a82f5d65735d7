import { plural } from '../../../core/text.js'
import type { ChainData } from '../../api.js'
import { formatTime, Heading, Notice } from '../parts.js'
import { Guarded, Shell } from '../shell.js'
import { ChainDetails } from './chain-details.js'

/** What `audit chain --out` writes. */
export const ChainFile = ({ data: { view, logs, unreadable, generatedAt } }: { data: ChainData }) => (
  <Shell links={{}} aside={<small>Written {formatTime(generatedAt)}</small>}>
    <Heading title="Chain">
      As these logs tell it: {logs.map((log) => (log === '-' ? 'standard input' : log)).join(', ')}
    </Heading>
    {unreadable > 0 && <Notice tone="warn">{plural(unreadable, 'line')} could not be read as audit records.</Notice>}
    <Guarded>
      <ChainDetails view={view} />
    </Guarded>
  </Shell>
)
