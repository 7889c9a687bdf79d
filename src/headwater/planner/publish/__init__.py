"""Plans what an environment will show and who may read it, and what can go afterwards."""
