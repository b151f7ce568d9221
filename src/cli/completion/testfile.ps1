# Completion for testfile. In $PROFILE: testfile completion powershell | Out-String | Invoke-Expression
Register-ArgumentCompleter -Native -CommandName testfile, testfile.exe -ScriptBlock {
    param($wordToComplete, $commandAst, $cursorPosition)

    $words = @()
    $current = ''
    $kept = ''
    foreach ($element in $commandAst.CommandElements) {
        $isText = $element -is [System.Management.Automation.Language.StringConstantExpressionAst]
        $text = if ($isText) { $element.Value } else { $element.Extent.Text }
        if ($element.Extent.EndOffset -lt $cursorPosition) {
            $words += $text
        } elseif ($element.Extent.StartOffset -lt $cursorPosition) {
            $current = $text
            # PowerShell reads `a,b` as a list, and replaces only its last item.
            if (-not $isText -and $text -match '^.*,') { $kept = $Matches[0] }
        }
    }
    $encoding = [Console]::OutputEncoding
    try {
        [Console]::OutputEncoding = [System.Text.UTF8Encoding]::new($false)
        $lines = @(& $words[0] __complete "--current=$current" '--' @words 2>$null)
    } finally {
        [Console]::OutputEncoding = $encoding
    }
    # Without any answer, PowerShell offers files.
    foreach ($line in $lines | Select-Object -Skip 1) {
        $word, $about = $line.Substring($kept.Length) -split "`t", 2
        $typed = $word
        if ($word -notmatch '^(--)?[A-Za-z][A-Za-z0-9_./:=-]*$') {
            $escaped = [System.Management.Automation.Language.CodeGeneration]::EscapeSingleQuotedStringContent($word)
            $typed = "'$escaped'"
        }
        if (-not $about) { $about = $word }
        [System.Management.Automation.CompletionResult]::new($typed, $word, 'ParameterValue', $about)
    }
}
