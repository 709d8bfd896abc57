# braid refuses this value as too short. Create the real one with:
#   sed "s/replace-me/$(openssl rand -hex 32)/" secret.yaml | kubectl create -f -
apiVersion: v1
kind: Secret
metadata:
  name: braid
# Nodes hold one secret at a time, so a change would split the cluster at the next restart of a pod.
immutable: true
stringData:
  secret: "replace-me"
