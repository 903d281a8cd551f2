PATH=/usr/bin:/bin:$PATH;
record=$(readlink -f -- "$1/gpu-env.json");
cd "${record%/*}" && find . -type f -printf "%s/%P\n" 2> /dev/null | prefix=$1 LC_ALL=C awk 'BEGIN {
    while ((getline line < "gpu-env.json") > 0) {
      last = line;
      split(line, word, "\"");
      if (line ~ /^ "/) section = word[2];
      else if (line ~ /^  "/) path = word[2];
      else if (section == "files" && word[2] == "size") size[path] = substr(word[3], 3) + 0
    }
    if (last !~ /^([{].*)?[}]$/) { cut = "gpu-env.json"; exit }
  }
  {
    path = substr($0, index($0, "/") + 1);
    if (substr($0, 1, index($0, "/") - 1) + 0 < size[path]) { cut = path; exit }
  }
  END {
    if (cut) print ENVIRON["prefix"]
      " is damaged: its " cut " is empty or cut short; see gpu-env verify --repair"
  }'
