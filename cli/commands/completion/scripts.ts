// Each script passes the command line to `oakum __complete` whenever Tab is pressed, so a saved script never goes out
// of date. The first line of the answer is `files`, `folders` or `words`. After `words`, each line holds a suggested
// word, followed by a tab and its description if it has one.

const BASH = `# Completion for oakum. In ~/.bashrc: eval "$(oakum completion bash)"
_oakum() {
  local mode word description program=\${1/#\\~\\//$HOME/}
  COMPREPLY=()
  {
    read -r mode
    while IFS=$'\\t' read -r word description; do COMPREPLY+=("$word"); done
  } < <("$program" __complete -- "\${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
  case $mode in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
  esac
}
complete -F _oakum oakum
`;

const ZSH = `#compdef oakum
# Completion for oakum. In ~/.zshrc, after compinit: source <(oakum completion zsh)
_oakum() {
  local -a answer candidates
  local entry program=\${(Q)words[1]/#\\~\\//$HOME/}
  answer=("\${(@f)$("$program" __complete -- "\${words[1,CURRENT-1]} $PREFIX" 2>/dev/null)}")
  compset -P 1 '--[^=]#='
  case $answer[1] in
    files) _files ;;
    folders) _files -/ ;;
    words)
      for entry in "\${(@)answer[2,-1]}"; do candidates+=("\${\${entry//:/\\\\:}/$'\\t'/:}"); done
      _describe oakum candidates
      ;;
  esac
}
if [[ $funcstack[1] == _oakum ]]; then _oakum "$@"; else compdef _oakum oakum; fi
`;

const FISH = `# Completion for oakum. Save it as ~/.config/fish/completions/oakum.fish
function __oakum_complete
    set -l program (commandline -opc)[1]
    set program (string replace -r '^~/' "$HOME/" -- $program)
    set -l answer ($program __complete -- (commandline -cp | string collect) 2>/dev/null)
    set -l typed (commandline -ct)
    set -l option (string match -r -- '^--[^=]*=' $typed; or echo)
    set -l value (string replace -r -- '^--[^=]*=' '' $typed)
    set -l candidates
    switch "$answer[1]"
        case files
            set candidates (__fish_complete_path "$value")
        case folders
            set candidates (__fish_complete_directories "$value")
        case words
            set candidates $answer[2..]
    end
    string join \\n -- $option$candidates
end
complete -c oakum -e
complete -c oakum -f -a '(__oakum_complete)'
`;

export const COMPLETION_SCRIPTS = { bash: BASH, zsh: ZSH, fish: FISH } as const;
