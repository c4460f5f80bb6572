package main

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/query"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/transport"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
)

// source holds the flags that say which cluster a command is about.
type source struct {
	kubectl      *genericclioptions.ConfigFlags
	nodeFiles    []string
	settingsFile string
	// beforeInstall is set if saved objects without any of Kaiwo's stand for a cluster in which it has never run.
	beforeInstall bool
}

func (s *source) addFlags(command *cobra.Command) {
	command.Flags().StringArrayVar(&s.nodeFiles, "nodes", nil,
		"A `FILE` of Nodes and other saved objects that replaces the cluster; may be repeated, - is standard input")
	command.Flags().StringVar(&s.settingsFile, "config", "",
		"A settings `FILE`; without one, the operator's own settings or else the defaults")
}

func (s *source) offline() bool {
	return len(s.nodeFiles) > 0
}

// namespace returns the namespace for objects that name none. Offline, it reads no kubeconfig.
func (s *source) namespace() (string, error) {
	if s.offline() {
		return cmp.Or(*s.kubectl.Namespace, metav1.NamespaceDefault), nil
	}
	namespace, _, err := s.kubectl.ToRawKubeConfigLoader().Namespace()
	return namespace, suggestOffline(err)
}

// load reads the cluster, or the files that replace it, and prints what it had to assume.
func (s *source) load(command *cobra.Command, mentions cluster.Mentions) (*cluster.State, error) {
	state, err := s.read(command, mentions)
	if err == nil {
		printNotes(command, state)
	}
	return state, err
}

// loadOrAsk is load, unless the user may not read the whole cluster and ask gets the operator's own answer. It then returns no state.
func (s *source) loadOrAsk(command *cobra.Command, mentions cluster.Mentions, ask func(client.Writer) error) (*cluster.State, error) {
	state, err := s.read(command, mentions)
	if s.settingsFile == "" && (apierrors.IsForbidden(err) || err == nil && state.Partial) {
		api, answerErr := connect(command, s.kubectl)
		if answerErr == nil {
			answerErr = ask(api)
		}
		if !errors.Is(answerErr, query.ErrUnanswered) {
			return nil, answerErr
		}
		note(command, answerErr.Error())
		if err != nil && apierrors.IsForbidden(answerErr) && *s.kubectl.Namespace == "" {
			err = fmt.Errorf("if you have rights in one namespace, name it with -n NAMESPACE. Otherwise: %w", err)
		}
	}
	if err == nil {
		printNotes(command, state)
	}
	return state, err
}

func (s *source) read(command *cobra.Command, mentions cluster.Mentions) (*cluster.State, error) {
	config, err := loadSettings(s.settingsFile)
	if err != nil {
		return nil, err
	}
	if s.offline() {
		return s.readFiles(command, config, mentions)
	}
	return s.readCluster(command, config, mentions)
}

func printNotes(command *cobra.Command, state *cluster.State) {
	const shown = 50
	for _, text := range state.Notes[:min(len(state.Notes), shown)] {
		note(command, text)
	}
	if len(state.Notes) > shown {
		note(command, fmt.Sprintf("%d more notes are left out", len(state.Notes)-shown))
	}
}

func (s *source) readFiles(command *cobra.Command, config settings.Settings, mentions cluster.Mentions) (*cluster.State, error) {
	objects, err := manifest.Read(s.nodeFiles, command.InOrStdin())
	if err != nil {
		return nil, err
	}
	if config.Access == settings.Auto && !s.beforeInstall && !slices.ContainsFunc(objects, recordsAccess) {
		// The files do not say what Auto has come to. An admin's queue in them may well be younger than Kaiwo.
		config.Access = settings.Open
	}
	state, err := cluster.FromFiles(objects, config, mentions)
	if err == nil && len(state.Nodes)+len(state.ElasticPools)+len(state.Flavors) == 0 {
		return nil,
			fmt.Errorf("--nodes %s holds no Nodes; give it the output of `kubectl get nodes -o yaml`", strings.Join(s.nodeFiles, ", "))
	}
	return state, err
}

// recordsAccess says whether a saved object is one on which Kaiwo has recorded the access.
func recordsAccess(object manifest.Object) bool {
	var saved metav1.PartialObjectMetadata
	return (object.Kind == "ClusterQueue" || object.Kind == "Topology") && object.Decode(&saved) == nil && flavors.Managed(&saved)
}

func (s *source) readCluster(command *cobra.Command, config settings.Settings, mentions cluster.Mentions) (*cluster.State, error) {
	api, err := connect(command, s.kubectl)
	if err != nil {
		return nil, suggestOffline(err)
	}
	if s.settingsFile == "" {
		return cluster.FromAPI(command.Context(), api, nil, mentions)
	}
	return cluster.FromAPI(command.Context(), api, &config, mentions)
}

// connect returns a client for the cluster that kubectl's flags select. It names and skips the objects that cannot be decoded.
func connect(command *cobra.Command, kubectl *genericclioptions.ConfigFlags) (client.WithWatch, error) {
	connection, err := kubectl.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	connection.QPS = -1 // Pages are read one at a time, which is limit enough.
	connection.WarningHandler = rest.NewWarningWriter(command.ErrOrStderr(), rest.WarningWriterOptions{Deduplicate: true})
	log.SetLogger(logr.Discard())
	scheme := installation.NewScheme()
	// A command may list a kind more than once, and watches it from another goroutine.
	var noted sync.Map
	connection.Wrap(transport.SkipUndecodable(scheme, func(object corev1.ObjectReference, problem string) {
		if _, repeated := noted.LoadOrStore(object, true); !repeated {
			note(command, fmt.Sprintf("skipped the %s %s, which cannot be read; correct it or delete it: %s",
				object.Kind, path.Join(object.Namespace, object.Name), problem))
		}
	}))
	return client.NewWithWatch(connection, client.Options{Scheme: scheme})
}

// suggestOffline replaces the error for a missing kubeconfig by one that mentions --nodes.
func suggestOffline(err error) error {
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("there is no kubeconfig; pass --kubeconfig FILE, or --nodes FILE to work without a cluster")
	}
	return err
}
