import subprocess


class Shell:
    def execute(self, command):
        done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=30)
        return done.stdout
