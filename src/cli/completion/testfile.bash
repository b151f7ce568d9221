# shellcheck shell=bash
# Completion for testfile. In ~/.bashrc: eval "$(testfile completion bash)"
_testfile() {
  local kind word
  COMPREPLY=()
  {
    read -r kind
    while IFS= read -r word; do COMPREPLY+=("$word"); done
  } < <("${1/#\~/$HOME}" __complete "--current=$2" "--line=${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
  # Bash 3 has no compopt, and offers files whenever there is nothing else.
  [[ $kind == files ]] || compopt +o default 2>/dev/null
  return 0
}
complete -o default -F _testfile testfile
