# Keeps one comment on each pull request up to date with the gate's summary.
#
# This is safe for forks because it runs from the default branch and runs nothing of the pull request's. The summary is
# only ever data, and the pull request is found by its commit. A fork can still choose what its own summary says.
name: Kernel comment
on:
  workflow_run:
    workflows: [Kernel gate]
    types: [completed]
permissions:
  actions: read
  pull-requests: write
concurrency:
  group: kernel-comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}
jobs:
  comment:
    if: ${{ github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion != 'cancelled' }}
    runs-on: ubuntu-latest
    env:
      GH_TOKEN: ${{ github.token }}
      SHA: ${{ github.event.workflow_run.head_sha }}
      SOURCE: ${{ github.event.workflow_run.head_repository.id }}
      RUN: ${{ github.event.workflow_run.html_url }}
      CONCLUSION: ${{ github.event.workflow_run.conclusion }}
    steps:
      - uses: actions/download-artifact@v5
        continue-on-error: true
        with:
          name: gpuperf-count
          path: ${{ runner.temp }}/gate
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: actions/download-artifact@v5 # If there are times, their summary takes the place of that of the counts.
        continue-on-error: true
        with:
          name: gpuperf-run
          path: ${{ runner.temp }}/gate
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - shell: bash
        run: |
          api="repos/$GITHUB_REPOSITORY" body="$RUNNER_TEMP/body.md" summary="$RUNNER_TEMP/gate/summary.md"
          printf '<!-- gpuperf -->\n[Kernel gate](%s) for %s: %s\n\n' "$RUN" "$SHA" "$CONCLUSION" > "$body"
          if [ -f "$summary" ] && [ ! -L "$summary" ]; then
            head -c 64000 "$summary" | sed 's/@/@\&#8203;/g' >> "$body"
          else
            echo "The gate left no summary." >> "$body"
          fi
          # A pull request that has moved on to another commit is left alone.
          ours='.[] | select(.head.sha == env.SHA and (.head.repo.id | tostring) == env.SOURCE) | .number'
          mine='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- gpuperf -->"))) | .id'
          for number in $(gh api --paginate "$api/pulls" --jq "$ours"); do
            id=$(gh api --paginate "$api/issues/$number/comments" --jq "$mine" | tail -n 1)
            if [ -n "$id" ]; then
              gh api --silent -X PATCH "$api/issues/comments/$id" -F "body=@$body"
            else
              gh api --silent -X POST "$api/issues/$number/comments" -F "body=@$body"
            fi
          done
