//! `--remote`, against an sshd that ssh starts on a pipe for each connection. It has no port, and a throwaway key.

mod copy;
mod endings;
mod mock_host;
mod passing;
mod recording;

use nix::unistd::Pid;

use crate::support::{Lab, is_root};

const SSHD: [&str; 1] = ["openssh-server"];

/// The host `box` has its home in `there`, and each login sources `there/.login`. The lab's `ssh` reads none of the
/// user's files, and notes its pid in `ssh.pid`. A forkline without its debug information is much quicker to copy.
const SET_UP: &str = r#"
set -e
strip -o small forkline && mv small forkline
mkdir -p there/bin there/tmp && : >there/.login
ssh-keygen -qt ed25519 -N '' -f host_key && ssh-keygen -qt ed25519 -N '' -f key
echo "box $(cat host_key.pub)" >known_hosts
cat >sshd_config <<END
HostKey $PWD/host_key
AuthorizedKeysFile $PWD/key.pub
AuthenticationMethods publickey
StrictModes no
PermitUserRC no
SetEnv HOME=$PWD/there TMPDIR=$PWD/there/tmp
ForceCommand exec /bin/sh $PWD/login
END
cat >login <<'END'
cd && PATH=$HOME/bin:/usr/bin:/bin && . ./.login
exec /bin/sh -c "$SSH_ORIGINAL_COMMAND"
END
cat >ssh_config <<END
ProxyCommand env --default-signal setsid /usr/sbin/sshd -i -f $PWD/sshd_config -E $PWD/sshd.log
IdentityFile $PWD/key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile $PWD/known_hosts
GlobalKnownHostsFile /dev/null
StrictHostKeyChecking yes
KexAlgorithms curve25519-sha256
END
printf '#!/bin/sh\necho $$ >%s/ssh.pid\nexec %s -F %s/ssh_config "$@"\n' "$PWD" "$(command -v ssh)" "$PWD" >ssh
chmod +x ssh
"#;

fn with_host(lab: Lab) -> Lab {
    if is_root() {
        // A root sshd wants this empty folder, which its service would make.
        std::fs::create_dir_all("/run/sshd").unwrap();
    }
    lab.sh(SET_UP).ok();
    lab
}

fn pid_in(text: &str) -> Pid {
    Pid::from_raw(text.trim().parse().unwrap())
}

fn has_ended(pid: Pid) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).ok().is_none_or(|stat| stat.contains(") Z "))
}
