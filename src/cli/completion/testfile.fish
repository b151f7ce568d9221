# Completion for testfile. In config.fish: testfile completion fish | source
function __testfile_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l token (commandline --current-token --cut-at-cursor)
    set -l current (string unescape -- "$token")
    set -l program (string replace --regex '^~' $HOME -- $words[1])
    set -l lines ($program __complete "--current=$current" -- $words 2>/dev/null)
    if test "$lines[1]" = files
        # The completions of a command that has none are files.
        complete --do-complete "__testfile_files $token"
    else
        string join \n -- $lines[2..]
    end
end
complete --command testfile --erase
complete --command testfile --no-files --keep-order --arguments '(__testfile_complete)'
