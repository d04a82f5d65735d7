export const Legend = ({ live }: { live: boolean }) => (
  <ul class="legend" aria-label="Legend">
    <li>
      <i class="dot starter" />
      Starts chains
    </li>
    <li>
      <i class="dot" />
      Acts when called
    </li>
    <li>
      <i class="dot server" />
      MCP server
    </li>
    <li>
      <i class="dot blocked" />
      Blocked by a deny rule
    </li>
    <li>
      <i class="line" />
      Permitted call
    </li>
    <li>
      <i class="line crossing" />
      Crosses tenants
    </li>
    <li>
      <i class="line idle" />
      Permitted, but in no chain
    </li>
    {live && (
      <li>
        <i class="line unused" />
        Not used since this replica started
      </li>
    )}
  </ul>
)
