# The `git` of a process with the grant `git`. own_git.py sets git, top, users, shared and own above this.
# It only makes git work. The sandbox is what keeps hooks, configuration and branches from being changed.

# Find the subcommand, and the folder that it is for.
folder=. subcommand='' option=''
for word do
	case $option,$word in
	-C,/*) folder=$word option='' ;;
	-C,*) folder=$folder/$word option='' ;;
	-c,*) option='' ;;
	,-C | ,-c) option=$word ;;
	,-*) ;;
	*) subcommand=$word && break ;;
	esac
done

case $subcommand in
add | checkout-index | clean | read-tree | reset | restore | stash | update-index | write-tree) ;;
*) exec "$git" "$@" ;; # the rest need no lock on the user's index
esac
if [ "$("$git" -C "$folder" rev-parse --absolute-git-dir 2>/dev/null)" != "$users" ]; then
	exec "$git" "$@"
fi

# Its index starts as the user's, and again whenever theirs has changed.
echo "$shared" >"$own/commondir"
if [ -f "$users/index" ] && ! cmp -s "$users/index" "$own/copied"; then
	cp -p "$users/index" "$own/copied" && cp -p "$own/copied" "$own/index"
fi

# Its HEAD is detached, so that a reset has no branch to lock.
if commit=$("$git" -C "$folder" rev-parse --quiet --verify HEAD); then
	echo "$commit" >"$own/HEAD.$$"
else
	cp "$users/HEAD" "$own/HEAD.$$"
fi
mv "$own/HEAD.$$" "$own/HEAD"

GIT_DIR=$own GIT_WORK_TREE=$top "$git" "$@" || exit
if [ -n "$commit" ] && [ "$(cat "$own/HEAD")" != "$commit" ]; then
	echo "fatal: the branch stays at $commit: a confined package may not move it" >&2
	exit 128
fi
