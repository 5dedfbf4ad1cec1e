"""Handles Ctrl-Z as an editor does: it tidies up, and then stops itself. It ends when it is continued."""

import os
import signal

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
print("ready", flush=True)
signal.sigwait([signal.SIGTSTP])
print("tidied", flush=True)
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
os.kill(os.getpid(), signal.SIGTSTP)
print("resumed", flush=True)
