"""Running a branch's code: disposable copies, installs and limits."""
