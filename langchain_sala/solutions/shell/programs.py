"""Well-known programs. Any other is detected by its flags or pipes."""

from langchain_sala.solutions.data import create_word_set

UNAMBIGUOUS = create_word_set("""
    ack agrep awk base64 basename bc bunzip2 bzip2 cd chattr chgrp chmod chown chroot cksum cmp
    comm cp cpio crontab dd df dirname dmesg dos2unix du echo egrep env fdisk ffmpeg fgrep fsck
    gawk getent gpg grep groupadd gunzip gzip hexdump hostname htop iconv ifconfig iptables
    journalctl jq killall ldd ln ls lsblk lscpu lsof md5sum mkdir mkfifo mkfs mktemp mv nc netstat
    nl nmap nohup nproc nslookup od openssl passwd pgrep pkill popd printenv printf ps pstree pushd
    pwd readlink realpath rg rm rmdir rsync scp sed seq sha1sum sha256sum shopt shuf ssh ssh-keygen
    su sudo sysctl tac tcpdump tmux tr traceroute ulimit umask umount uname uniq unset unzip
    useradd userdel usermod vmstat wc wget whereis whoami xargs xxd xz zcat zgrep
""")
"""No sentence starts with one of these."""

AMBIGUOUS_IN_LABELS = create_word_set("""
    ack cd dd du env gpg hostname iptables nc openssl passwd ps scp seq ssh su sudo tr
""")
"""Before plain words alone, these may start a label: `cd player`, `ssh access`."""

WITH_SUBCOMMANDS = create_word_set("""
    apk apt apt-get aws az brew bundle cargo conda dnf docker docker-compose dotnet gcloud gem gh
    git go helm hg ip kubectl npm pip pip3 pnpm podman poetry snap svn systemctl terraform uv yarn
    yum
""")
SUBCOMMANDS = create_word_set("""
    add addr apply audit bisect blame branch build checkout cherry-pick ci clean clone commit
    compose config cp create delete describe destroy diff disable down ec2 enable exec fetch freeze
    get iam images info init inspect install kill list log login logs ls merge mv outdated plan ps
    publish pull purge push rebase reflog reload remote remove reset restart restore revert rm rmi
    rollout run s3 scale search show start stash stats status stop switch sync tag test uninstall
    up update upgrade version
""")

ENGLISH_WORDS = create_word_set("""
    alias apropos bash cal cat column command convert curl cut date diff dig eval exec expand
    export expr file find finger fold free gcc groups head history host id info java jobs join kill
    last less locate mail make man more mount mysql nano nice node npx open parallel paste patch
    perl php ping psql pytest python python3 read rename rev ruby screen service set sh sleep sort
    source split sqlite3 stat strings tail tar tee test time timeout top touch tree type uptime vi
    vim wait watch which who yes zip zsh
""")
"""These may also start a sentence or a label: `find a hotel`, `cat`, `python`."""

CATALOGUE = UNAMBIGUOUS | WITH_SUBCOMMANDS | ENGLISH_WORDS

WRAPPERS = {
    "command": "",
    "env": "-u",
    "exec": "",
    "nice": "-n",
    "nohup": "",
    "parallel": "-j",
    "sudo": "-u -g",
    "time": "-f -o",
    "timeout": "-s -k",
    "watch": "-n",
    "xargs": "-a -d -E -I -J -L -n -P -s",
}
"""Programs that run the rest of their line, each with those of its flags that take a value."""
