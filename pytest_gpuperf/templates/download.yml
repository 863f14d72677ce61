      - uses: actions/download-artifact@v5
        with:
          name: gpuperf-count
          path: %{prefix}counted
