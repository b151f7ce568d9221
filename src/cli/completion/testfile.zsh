#compdef testfile
# Completion for testfile. In ~/.zshrc, after compinit: eval "$(testfile completion zsh)"
_testfile() {
  local -a lines described
  local line current=$PREFIX
  # Within quotes, PREFIX comes without the opening one.
  current=${compstate[quote]}$current${compstate[quote]}
  lines=("${(@f)$(${(Q)words[1]/#\~/$HOME} __complete "--current=${(Q)current}" -- "${(@Q)words[1,CURRENT-1]}" 2>/dev/null)}")
  if [[ $lines[1] == files ]]; then
    compset -P '--[^=]#='
    _files
    return
  fi
  shift lines
  for line in "${(@M)lines:#*$'\t'*}"; do described+=("${line/$'\t'/:}"); done
  lines=("${(@)lines:#*$'\t'*}")
  _describe testfile described || compadd -a lines
}
if [[ $funcstack[1] == _testfile ]]; then _testfile "$@"; else compdef _testfile testfile; fi
