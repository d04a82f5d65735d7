// The list of open requests, and one request with its form.
import { html } from 'hono/html'
import type { Person } from '../../../chain/person.js'
import { plural } from '../../../core/text.js'
import type { Policy } from '../../../policy/model.js'
import { type Listing, MAX_WHY_LENGTH, type ShownRequest } from '../../approval-queue/types.js'
import { formToken, type Html, LONG_TEXT, type View } from './document.js'
import { PATHS, pathTo } from './paths.js'
import type { Session } from './sessions.js'
import { hasHidden, visible } from './visible.js'

function timeLeft({ expiresAt }: ShownRequest): Html {
  const minutes = Math.floor((Date.parse(expiresAt) - Date.now()) / 60_000)
  const left = minutes >= 120 ? plural(Math.floor(minutes / 60), 'hour') : plural(minutes, 'minute')
  return html`<span class="badge ${minutes < 5 ? 'warn' : 'plain'}">${minutes < 1 ? 'Under a minute' : left} left</span>`
}

const moment = (iso: string) => html`<time datetime="${iso}">${iso.slice(0, 19).replace('T', ' ')} UTC</time>`
const called = ({ target, skill }: ShownRequest) => visible(skill ? `${target}/${skill}` : target)
const term = (name: string | Html, value: Html) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`

const steps = (names: readonly string[]) =>
  html`<span class="steps">${names.map((name, at) => html`${at > 0 && html`<i> → </i>`}<span>${visible(name)}</span>`)}</span>`

const card = (title: string, body: Html, note?: string) =>
  html`<section class="card" aria-label="${title}"><header><h2>${title}</h2>${note && html`<p>${note}</p>`}</header>
<div class="body">${body}</div></section>`

const row = (request: ShownRequest) => html`<li><a href="${pathTo(request.id)}">
<strong>${called(request)}</strong>${timeLeft(request)}
<small>${request.person && html`${visible(request.person.sub)} through `}${steps(request.chain)}</small></a></li>`

function nothingWaiting(approver: Person, policy: Policy): Html {
  const isNamed = policy.requirements.some(({ approvers }) =>
    approvers.some(({ name }) => approver.setNames.includes(name)),
  )
  const [title, text] = isNamed
    ? ['Nothing is waiting for you', 'Requests from your own calls are not listed, since someone else decides them.']
    : ['You are not an approver', 'No rule names a set of people that you are in. You may need another account.']
  return html`<section class="card empty"><h1>${title}</h1><p>${text}</p>
<a class="button" href="${PATHS.home}">Look again</a></section>`
}

export function listView({ approvals, next }: Listing, approver: Person, policy: Policy): View {
  const more =
    next && html`<p class="more"><a href="${PATHS.home}?after=${encodeURIComponent(next)}">Newer requests</a></p>`
  const list = html`<div class="heading"><h1>Waiting for you</h1><p>Oldest first</p></div>
<div class="card"><ul class="requests">${approvals.map(row)}</ul>${more}</div>`
  return {
    status: 200,
    title: 'Approvals',
    main: approvals.length > 0 || next ? list : nothingWaiting(approver, policy),
  }
}

function whoAsked(request: ShownRequest): Html {
  const { person, chain, operation, requestedAt, expiresAt, id } = request
  const who = person ? html`${visible(person.sub)} <small>at ${visible(person.iss)}</small>` : html`No person`
  return html`<dl class="terms">${[
    term('Person', who),
    term('Through', steps(chain)),
    term('Operation', visible(operation)),
    term('Asked', moment(requestedAt)),
    term('Expires', moment(expiresAt)),
    term('Request', visible(id)),
  ]}</dl>`
}

function rule({ id, by, approved }: ShownRequest['rules'][number], policy: Policy): Html {
  const why = policy.requirements.find((requirement) => requirement.id === id)?.why
  return html`<li class="rule"><code>${visible(id)}</code>
${approved ? html`<span class="badge good">Approved</span>` : html`<small>needs someone in ${visible(by.join(' or '))}</small>`}
${why && html`<q>${visible(why.trim().replaceAll('\n', ' '))}</q>`}</li>`
}

function content({ content, headers, query }: ShownRequest): Html {
  const lists = Object.entries({ Headers: Object.entries(headers), Query: query }).filter(
    ([, pairs]) => pairs.length > 0,
  )
  const hides = [content, ...lists.flatMap(([, pairs]) => pairs.flat())].some(hasHidden)
  const warning = html`<p class="notice warn">This call holds characters that are invisible or change how text is shown.
Each appears as its code in a box, such as <mark>U+200B</mark>.</p>`
  const pairList = ([title, pairs]: (typeof lists)[number]) =>
    html`<h3>${title}</h3><ul class="names">${pairs.map(([name, value]) => html`<li><b>${visible(name)}</b>: ${visible(value)}</li>`)}</ul>`
  return html`${hides && warning}<pre translate="no">${LONG_TEXT}</pre>${lists.map(pairList)}`
}

/** It comes last, so a page that was cut short has no buttons. Enter in a text area submits nothing. */
const form = (
  { id }: ShownRequest,
  session: Session,
) => html`<form class="fields" method="post" action="${PATHS.decide}">
${formToken(session)}<input type="hidden" name="id" value="${id}">
<label><span>Reason, for the audit log (needed to reject)</span><textarea name="why" rows="2" maxlength="${MAX_WHY_LENGTH}" required></textarea></label>
<div class="row"><button class="primary" name="decision" value="approve" formnovalidate>Approve</button>
<button class="bad" name="decision" value="reject">Reject</button></div></form>`

export function requestView(request: ShownRequest, session: Session, policy: Policy): View {
  const size = `All ${Buffer.byteLength(request.content).toLocaleString('en')} bytes. The caller wrote this.`
  const main = html`<div class="heading"><h1>Call to ${called(request)}</h1>${timeLeft(request)}</div>
<div class="stack">${[
    card('Who asked', whoAsked(request)),
    card('Why it needs approval', html`<ul class="stack">${request.rules.map((one) => rule(one, policy))}</ul>`),
    card('What will be forwarded', content(request), size),
    card('Your decision', form(request, session), 'An approval is good for this one call.'),
  ]}</div>`
  return { status: 200, title: 'Approve or reject', main, longText: request.content }
}
