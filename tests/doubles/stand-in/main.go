// One program that stands in for Envoy, the endpoint picker, a model server and the GPU Operator's pods.
// A completion takes the real path: Envoy asks the picker, which finds a model server through the API.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
)

const account = "/var/run/secrets/kubernetes.io/serviceaccount/"

func flag(name string) string {
	if at := slices.Index(os.Args, name); at > 0 {
		return os.Args[at+1]
	}
	return ""
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func healthy(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 2 { // gRPC's SERVING
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		w.Write([]byte{0, 0, 0, 0, 2, 8, 1})
	}
}

func pick(w http.ResponseWriter, r *http.Request) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(account + "ca.crt")))
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	path := fmt.Sprintf("/api/v1/namespaces/%s/pods?labelSelector=app=%s", flag("--pool-namespace"), flag("--pool-name"))
	request := must(http.NewRequest("GET", "https://"+os.Getenv("KUBERNETES_SERVICE_HOST")+path, nil))
	request.Header.Set("Authorization", "Bearer "+string(must(os.ReadFile(account+"token"))))
	var pods struct {
		Items []struct{ Status struct{ PodIP string } }
	}
	json.NewDecoder(must(client.Do(request)).Body).Decode(&pods)
	fmt.Fprintf(w, "http://%s:8000", pods.Items[0].Status.PodIP)
}

func proxy(w http.ResponseWriter, r *http.Request) {
	server := must(io.ReadAll(must(http.Get("http://vllm-qwen3-32b-epp:9002")).Body))
	httputil.NewSingleHostReverseProxy(must(url.Parse(string(server)))).ServeHTTP(w, r)
}

func complete(w http.ResponseWriter, r *http.Request) {
	var request struct{ Model string }
	json.NewDecoder(r.Body).Decode(&request)
	if r.Method == "POST" && request.Model != flag("--model") {
		http.NotFound(w, r)
		return
	}
	fmt.Fprint(w, `{"choices": [{"text": "pong"}]}`)
}

func main() {
	if flag("--model") == "echo-and-fail" {
		log.Fatalf("refused the token %s", os.Getenv("HUGGING_FACE_HUB_TOKEN"))
	}
	handlers := map[string]http.HandlerFunc{"8080": healthy, "8081": healthy, "9003": healthy, "19001": healthy}
	handlers["8000"], handlers["9002"] = complete, pick
	if os.Args[0] == "envoy" {
		handlers["8081"] = proxy
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	for port, handler := range handlers {
		go func() {
			log.Fatal((&http.Server{Addr: ":" + port, Handler: handler, Protocols: &protocols}).ListenAndServe())
		}()
	}
	select {}
}
