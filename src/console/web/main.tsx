import { parse } from 'devalue'
import { type ComponentChildren, options, render } from 'preact'
import { printable } from '../../core/text.js'
import type { ChainData, ReportData } from '../api.js'
import { ChainFile } from './chain/chain-file.js'
import { LiveApp } from './live/live-app.js'
import { Report } from './report/report.js'
import { restoreTheme } from './theme.js'

const visible = (children: ComponentChildren): ComponentChildren =>
  typeof children === 'string' ? printable(children) : Array.isArray(children) ? children.map(visible) : children

// Done here for all text, so that no view can let an invisible character disguise or reorder a name.
options.vnode = ({ props }) => {
  if (props.children !== undefined) props.children = visible(props.children)
}

const offline = (data: ReportData | ChainData) => ('view' in data ? <ChainFile data={data} /> : <Report data={data} />)

restoreTheme()
const embedded = document.getElementById('data')?.textContent
const root = document.getElementById('app')
if (root) render(embedded ? offline(parse(embedded)) : <LiveApp />, root)
